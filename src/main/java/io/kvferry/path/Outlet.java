package io.kvferry.path;

import io.kvferry.fabric.Domain;
import io.kvferry.fabric.Endpoint;
import io.kvferry.fabric.FabricException;
import java.util.LinkedHashMap;
import java.util.Optional;
import java.util.SequencedMap;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The endpoint through which peers read from one NIC. It posts nothing, so it never needs fencing and keeps its
 * address. It is polled only so that it accepts connections and answers handshakes.
 */
final class Outlet implements Endpoint.Completions {
    private static final Logger log = LoggerFactory.getLogger(Outlet.class);
    /** A reader is introduced again with each pull, so those that are dropped have long been silent. */
    private static final int MAX_READERS = 16_384;

    private final Port port;
    private final SequencedMap<String, Long> readers = new LinkedHashMap<>();

    Outlet(Domain domain, Traffic traffic) {
        port = new Port(domain, traffic);
    }

    Port port() {
        return port;
    }

    Optional<String> address() {
        return Optional.ofNullable(port.endpoint()).map(Endpoint::address);
    }

    /** A reader that cannot be admitted learns so from its own failed reads, and takes another route. */
    void admit(String reader) {
        if (port.endpoint() instanceof Endpoint endpoint) {
            try {
                readers.putLast(reader, readers.get(reader) instanceof Long known ? known : endpoint.resolve(reader));
                if (readers.size() > MAX_READERS) {
                    endpoint.forget(readers.pollFirstEntry().getValue());
                }
            } catch (FabricException e) {
                log.debug("Cannot admit a reader: {}", e.getMessage());
            }
        }
    }

    void poll(long nowNs) {
        port.reopenIfDue(nowNs);
        try {
            if (port.endpoint() instanceof Endpoint endpoint) {
                endpoint.poll(this);
            }
        } catch (FabricException e) {
            readers.clear();
            port.closeUntilLater(String.valueOf(e.getMessage()), nowNs);
        }
    }

    @Override
    public void onCompleted(int tag, int lengthBytes) {}

    @Override
    public void onFailed(int tag, String cause) {}
}
