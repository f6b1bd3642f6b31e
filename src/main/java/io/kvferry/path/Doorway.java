package io.kvferry.path;

import io.kvferry.layout.Side;
import io.kvferry.pool.Gate;
import io.kvferry.pool.Group;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongSupplier;

/**
 * The one way to a flow's blocks, where this node's threads do the copying. No NIC touches those blocks, so closing it
 * is the whole fence.
 */
final class Doorway {
    private final Group group;
    private final Side side;
    private final long sizeBytes;
    private final Flow.Listener listener;
    private final Gate copiers = new Gate();
    private final AtomicLong copiedBytes = new AtomicLong();
    private final AtomicBoolean failed = new AtomicBoolean();

    Doorway(Group group, Side side, long sizeBytes, Flow.Listener listener) {
        this.group = group;
        this.side = side;
        this.sizeBytes = sizeBytes;
        this.listener = listener;
        group.retain();
    }

    /**
     * Runs a copy, which gives its size. Returns false if the flow has stopped, or fails now. Several may run at once.
     */
    boolean pass(LongSupplier copy) {
        if (!copiers.tryEnter()) {
            return false;
        }
        long bytes;
        try {
            bytes = copy.getAsLong();
        } catch (RuntimeException e) {
            fail(e);
            return false;
        } finally {
            copiers.leave();
        }
        long sumBytes = copiedBytes.addAndGet(bytes);
        if (side == Side.TARGET && sumBytes == bytes) {
            listener.onFirstBytes();
        }
        if (side == Side.TARGET && sumBytes == sizeBytes) {
            listener.onArrived();
        }
        return true;
    }

    void fail(Throwable cause) {
        if (failed.compareAndSet(false, true)) {
            listener.onFailed(cause);
        }
    }

    boolean isOver() {
        return copiers.isClosed() || failed.get();
    }

    long copiedBytes() {
        return copiedBytes.get();
    }

    CompletableFuture<Void> close() {
        return copiers.close().thenRun(group::release);
    }
}
