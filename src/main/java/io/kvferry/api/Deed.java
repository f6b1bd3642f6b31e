package io.kvferry.api;

import io.kvferry.api.UnixSocket.Packet;
import io.kvferry.pool.Code;
import io.kvferry.pool.Gate;
import io.kvferry.pool.Problem;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.Semaphore;
import org.jspecify.annotations.Nullable;

/** The packets in which an engine handed over its memory. Sent again, they let a neighbour map it too. */
final class Deed implements AutoCloseable {
    private final Semaphore descriptors;
    private final List<Packet> packets = new ArrayList<>();
    private final Gate readers = new Gate();
    private @Nullable String obstacle;

    /** @param descriptors those that all deeds may still keep open, since VMM memory has one for each chunk */
    Deed(Semaphore descriptors, @Nullable String obstacle) {
        this.descriptors = descriptors;
        this.obstacle = obstacle;
    }

    /** No failure here is the engine's concern. */
    synchronized void add(AttachMessage.OfMemory message, Packet packet) {
        if (message instanceof AttachMessage.CudaDmabufSegment || message instanceof AttachMessage.RocmIpcSegment) {
            giveUp("only host memory and CUDA memory with a shareable handle can be mapped");
        } else if (obstacle == null && !(message instanceof AttachMessage.NextDmabuf)) {
            keep(packet);
        }
    }

    private void keep(Packet packet) {
        if (!descriptors.tryAcquire()) {
            giveUp("its node would run out of file descriptors");
            return;
        }
        try {
            packets.add(packet.keep());
        } catch (IOException e) {
            descriptors.release();
            giveUp("its node could not keep a descriptor: " + e.getMessage());
        }
    }

    private void giveUp(String cause) {
        obstacle = cause;
        var _ = readers.close().thenRun(this::dropPackets);
    }

    private synchronized void dropPackets() {
        packets.forEach(Packet::close);
        descriptors.release(packets.size());
        packets.clear();
    }

    /** They stay open until {@link #release}. */
    synchronized List<Packet> retain() {
        if (obstacle != null || !readers.tryEnter()) {
            throw new Problem(Code.NO_PATH, Objects.requireNonNullElse(obstacle, "it has closed"));
        }
        return List.copyOf(packets);
    }

    void release() {
        readers.leave();
    }

    /** Blocks until it is released. */
    @Override
    public void close() {
        readers.close().join();
        dropPackets();
    }
}
