package io.kvferry.path;

import io.kvferry.fabric.Domain;
import io.kvferry.fabric.Endpoint;
import io.kvferry.fabric.FabricException;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The place of one endpoint on a NIC. It is empty while the NIC refuses to have one, and keeps trying. */
final class Port {
    private static final Logger log = LoggerFactory.getLogger(Port.class);
    private static final long REOPEN_NS = TimeUnit.SECONDS.toNanos(1);

    private final Domain domain;
    private final Traffic traffic;
    private volatile @Nullable Endpoint endpoint;
    private volatile String outage = "";
    private long emptySinceNs;
    /** Its endpoint would not close, so nothing that was posted on it can ever be called finished. */
    private boolean isWedged;

    Port(Domain domain, Traffic traffic) {
        this.domain = domain;
        this.traffic = traffic;
        open(0);
    }

    /** Other threads may ask for its address. */
    @Nullable
    Endpoint endpoint() {
        return endpoint;
    }

    static List<Endpoint> endpointsOf(Stream<Port> ports) {
        return ports.flatMap(port -> Stream.ofNullable(port.endpoint)).toList();
    }

    /** Why it is empty. */
    String outage() {
        return outage;
    }

    /** Returns whether the old endpoint's operations are over. */
    boolean replace(long nowNs) {
        if (close()) {
            open(nowNs);
        }
        return !isWedged;
    }

    /** Returns whether the old endpoint's operations are over. */
    boolean closeUntilLater(String cause, long nowNs) {
        noteOutage(cause, nowNs);
        return close();
    }

    /** Returns whether it has just got a new endpoint. */
    boolean reopenIfDue(long nowNs) {
        if (endpoint != null || isWedged || nowNs - emptySinceNs < REOPEN_NS) {
            return false;
        }
        open(nowNs);
        return endpoint != null;
    }

    boolean close() {
        Endpoint old = endpoint;
        endpoint = null;
        try {
            if (old != null) {
                old.close();
            }
        } catch (FabricException e) {
            isWedged = true;
            outage = String.valueOf(e.getMessage());
            traffic.noteWedge(domain.nic(), outage);
            log.error(
                    "An endpoint on {} keeps its memory, and its pulls cannot end, until this node restarts: {}",
                    domain.nic(),
                    outage);
        }
        return !isWedged;
    }

    private void open(long nowNs) {
        try {
            endpoint = domain.openEndpoint();
        } catch (FabricException e) {
            noteOutage(String.valueOf(e.getMessage()), nowNs);
        }
    }

    private void noteOutage(String cause, long nowNs) {
        if (!cause.equals(outage)) {
            log.warn("{} is out of use: {}", domain.nic(), cause);
        }
        outage = cause;
        emptySinceNs = nowNs;
    }
}
