package io.kvferry.path;

import io.kvferry.layout.Plan;
import io.kvferry.layout.Side;
import io.kvferry.memory.Copier;
import io.kvferry.memory.Staging;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.function.IntConsumer;
import java.util.zip.CRC32C;
import org.jspecify.annotations.Nullable;

/**
 * Sums up what blocks hold, in the order of a plan, which both ends share. No CPU sees the direct path's bytes, so to
 * check them both ends copy them out again. Sums take turns, a chunk at a time.
 */
public final class Auditor implements AutoCloseable {
    private final ExecutorService queue;
    private final int slotBytes;
    /** Most nodes never need it. */
    private @Nullable Staging staging;

    Auditor(Means means) {
        queue = means.threads().newQueue("kvferry-auditor");
        slotBytes = means.options().slots().sizeBytes();
    }

    /** It only reads, so stopping it waits for nothing. The callbacks come on the auditor's thread. */
    public Flow sum(Cargo cargo, Side side, IntConsumer onCrc, Flow.Listener listener) {
        Sum sum = new Sum(cargo, side, onCrc, listener);
        queue.execute(sum::addChunk);
        return sum;
    }

    private Staging staging() {
        if (staging == null) {
            staging = new Staging(slotBytes);
        }
        return staging;
    }

    private final class Sum implements Flow {
        private final CRC32C crc = new CRC32C();
        private final Cargo cargo;
        private final Side side;
        private final IntConsumer onCrc;
        private final Listener listener;
        private long nextTile;
        private volatile boolean isStopped;

        Sum(Cargo cargo, Side side, IntConsumer onCrc, Listener listener) {
            this.cargo = cargo;
            this.side = side;
            this.onCrc = onCrc;
            this.listener = listener;
        }

        void addChunk() {
            try {
                if (nextTile == cargo.plan().tiles()) {
                    onCrc.accept((int) crc.getValue());
                } else if (!isStopped) {
                    Plan.Chunk chunk = cargo.plan().chunkAt(nextTile);
                    gather(chunk);
                    crc.update(staging().bytes().asByteBuffer().limit(chunk.sizeBytes()));
                    nextTile = chunk.endTile();
                    queue.execute(this::addChunk);
                }
            } catch (RuntimeException e) {
                if (!isStopped) {
                    listener.onFailed(e);
                }
            }
        }

        private void gather(Plan.Chunk chunk) {
            cargo.group().retain();
            try {
                cargo.copy(chunk, side, Copier.Direction.GATHER, staging(), 0);
            } finally {
                cargo.group().release();
            }
        }

        @Override
        public long copiedBytes() {
            return 0;
        }

        @Override
        public CompletableFuture<Void> stop() {
            isStopped = true;
            return CompletableFuture.completedFuture(null);
        }
    }

    @Override
    public void close() {
        queue.close();
        if (staging != null) {
            staging.close();
        }
    }
}
