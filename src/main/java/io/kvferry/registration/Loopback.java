package io.kvferry.registration;

import io.kvferry.fabric.Domain;
import io.kvferry.fabric.Endpoint;
import io.kvferry.fabric.FabricException;
import io.kvferry.fabric.ReadList;
import io.kvferry.fabric.Region;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;

/** Two endpoints on one NIC, which move bytes between them while the caller waits. Close it before their memory. */
final class Loopback implements AutoCloseable, Endpoint.Completions {
    private static final Duration PATIENCE = Duration.ofSeconds(10);
    private static final long NAP_NS = 50_000;

    private final Endpoint near;
    private final Endpoint far;
    private int outstanding;

    Loopback(Domain domain) {
        near = domain.openEndpoint();
        try {
            far = domain.openEndpoint();
        } catch (FabricException e) {
            near.close();
            throw e;
        }
    }

    Endpoint endpoint() {
        return near;
    }

    void send(MemorySegment from, MemorySegment to, long descriptor) {
        long peer = introduce();
        outstanding = 2;
        far.receive(to, descriptor, 0);
        finish(() -> near.trySend(from, descriptor, peer, 0));
    }

    /** Reads the start of the region into the bytes that follow. */
    void read(Region region, long lengthBytes) {
        long peer = introduce();
        ReadList read = new ReadList();
        read.add(
                region.address() + lengthBytes, region.descriptor(), region.remoteAddress(), region.key(), lengthBytes);
        outstanding = 1;
        finish(() -> near.tryRead(read, 0, peer, 0) == 1);
    }

    private long introduce() {
        far.resolve(near.address());
        return near.resolve(far.address());
    }

    private void finish(BooleanSupplier post) {
        long deadlineNs = System.nanoTime() + PATIENCE.toNanos();
        for (boolean posted = false; outstanding > 0; LockSupport.parkNanos(NAP_NS)) {
            if (System.nanoTime() - deadlineNs > 0) {
                throw new FabricException("a transfer to itself did not end in %s s".formatted(PATIENCE.toSeconds()));
            }
            posted = posted || post.getAsBoolean();
            near.poll(this);
            far.poll(this);
        }
    }

    @Override
    public void onCompleted(int tag, int lengthBytes) {
        outstanding--;
    }

    @Override
    public void onFailed(int tag, String cause) {
        throw new FabricException("a transfer to itself failed: " + cause);
    }

    @Override
    public void close() {
        try (far) {
            near.close();
        }
    }
}
