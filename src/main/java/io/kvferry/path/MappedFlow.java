package io.kvferry.path;

import io.kvferry.layout.Bundles;
import io.kvferry.layout.Side;
import io.kvferry.memory.CrossCopier;
import io.kvferry.memory.Device;
import io.kvferry.memory.Segment;
import io.kvferry.pool.Group;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Function;

/** The target's end of a mapped transfer; the source has none. Several threads may take turns at once. */
final class MappedFlow implements Flow {
    private final Bundles bundles;
    private final long turnBundles;
    private final Loan.Mapping source;
    private final Group target;
    private final AtomicLong nextBundle = new AtomicLong();
    private final Doorway doorway;

    MappedFlow(Bundles bundles, long turnBundles, Loan.Mapping source, Group target, Listener listener) {
        this.bundles = bundles;
        this.turnBundles = turnBundles;
        this.source = source;
        this.target = target;
        doorway = new Doorway(target, Side.TARGET, bundles.sizeBytes(), listener);
    }

    /** Returns whether there is more to copy. */
    boolean takeTurn(Function<Device, CrossCopier> copiers) {
        long first = nextBundle.getAndAdd(turnBundles);
        long end = Math.min(first + turnBundles, bundles.count());
        return first < end && doorway.pass(() -> copy(first, end, copiers)) && nextBundle.get() < bundles.count();
    }

    private long copy(long first, long end, Function<Device, CrossCopier> copiers) {
        try {
            Turn turn = new Turn(copiers.apply(target.device()));
            turn.copier.complete(() -> bundles.walk(first, end, turn));
            return turn.sizeBytes;
        } catch (RuntimeException e) {
            source.loan().onFailedCopy();
            throw e;
        }
    }

    private final class Turn implements Bundles.Sink {
        final CrossCopier copier;
        long sizeBytes;

        Turn(CrossCopier copier) {
            this.copier = copier;
        }

        @Override
        public void bundle(
                int fromSegment,
                long fromBytes,
                long fromPitchBytes,
                int toSegment,
                long toBytes,
                long toPitchBytes,
                long widthBytes,
                long rows) {
            Segment from = source.segments().get(fromSegment);
            Segment to = target.segments().get(toSegment);
            copier.copy(from, fromBytes, fromPitchBytes, to, toBytes, toPitchBytes, widthBytes, rows);
            sizeBytes += widthBytes * rows;
        }
    }

    @Override
    public long copiedBytes() {
        return doorway.copiedBytes();
    }

    @Override
    public CompletableFuture<Void> stop() {
        return doorway.close();
    }
}
