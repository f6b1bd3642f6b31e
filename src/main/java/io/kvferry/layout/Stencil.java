package io.kvferry.layout;

import java.util.ArrayList;
import java.util.List;

/** A band's cells for one span, as the fewest runs that one end can copy them in. */
final class Stencil {
    private record Loop(long count, long poolStrideBytes, long packedStrideBytes) {}

    private static final Loop ONCE = new Loop(1, 0, 0);
    /** Fewer rows than this are cheaper in a copier's batch than in a call of their own. */
    private static final int MIN_SPANS_AS_ROWS = 8;

    private final int segment;
    private final boolean fewRuns;
    private final long widthBytes;
    private final long packedBytes;
    private final Loop rows;
    private final Loop[] outerLoops;
    /** The rows, then the outer loops. */
    private final Loop[] allLoops;

    Stencil(Band band, Side side, int tokens, boolean fewRuns) {
        segment = side.of(band.source(), band.target()).segment();
        this.fewRuns = fewRuns;
        List<Loop> loops = new ArrayList<>(List.of(new Loop(1, 1, 1)));
        long packedStrideBytes = 1;
        for (Band.Dimension dimension : band.dimensions().reversed()) {
            int count = dimension.countFor(tokens);
            Loop inner = loops.getLast();
            if (dimension.strideBytes(side) == inner.count() * inner.poolStrideBytes()) {
                loops.set(
                        loops.size() - 1,
                        new Loop(inner.count() * count, inner.poolStrideBytes(), inner.packedStrideBytes()));
            } else if (count > 1) {
                loops.add(new Loop(count, dimension.strideBytes(side), packedStrideBytes));
            }
            packedStrideBytes *= count;
        }
        packedBytes = packedStrideBytes;
        widthBytes = loops.removeFirst().count();
        allLoops = loops.toArray(Loop[]::new);
        int chosen = 0;
        for (int i = 1; fewRuns && i < loops.size(); i++) {
            chosen = loops.get(i).count() > loops.get(chosen).count() ? i : chosen;
        }
        rows = loops.isEmpty() ? ONCE : loops.remove(chosen);
        outerLoops = loops.toArray(Loop[]::new);
    }

    /** Whether spans that lie this far apart in the pool are worth applying together. */
    boolean repeatsAt(long pitchBytes) {
        return (fewRuns && pitchBytes > 0) || continuesAt(pitchBytes);
    }

    /** Whether a span this far on only lengthens the one run. */
    private boolean continuesAt(long pitchBytes) {
        return outerLoops.length == 0
                && pitchBytes == (rows.count() == 1 ? widthBytes : rows.count() * rows.poolStrideBytes());
    }

    /** Emits the runs of {@code repeats} spans, each {@code pitchBytes} further on in the pool than the last. */
    void apply(long poolOffsetBytes, long packedOffsetBytes, int repeats, long pitchBytes, RunSink sink) {
        if (repeats > 1 && continuesAt(pitchBytes)) {
            if (rows.count() == 1) {
                sink.run(segment, poolOffsetBytes, 0, packedOffsetBytes, 0, widthBytes * repeats, 1);
            } else {
                Loop longer = new Loop(rows.count() * repeats, rows.poolStrideBytes(), rows.packedStrideBytes());
                emit(longer, outerLoops, 0, poolOffsetBytes, packedOffsetBytes, sink);
            }
        } else if (repeats >= MIN_SPANS_AS_ROWS && repeats > rows.count()) {
            Loop spans = new Loop(repeats, pitchBytes, packedBytes);
            emit(spans, allLoops, allLoops.length, poolOffsetBytes, packedOffsetBytes, sink);
        } else {
            for (int i = 0; i < repeats; i++) {
                long inPool = poolOffsetBytes + i * pitchBytes;
                emit(rows, outerLoops, outerLoops.length, inPool, packedOffsetBytes + i * packedBytes, sink);
            }
        }
    }

    /** One run for each step of the first {@code depth} loops. */
    private void emit(Loop run, Loop[] loops, int depth, long inPool, long inPacked, RunSink sink) {
        if (depth == 0) {
            sink.run(
                    segment, inPool, run.poolStrideBytes(), inPacked, run.packedStrideBytes(), widthBytes, run.count());
            return;
        }
        Loop loop = loops[depth - 1];
        for (long i = 0; i < loop.count(); i++) {
            emit(
                    run,
                    loops,
                    depth - 1,
                    inPool + i * loop.poolStrideBytes(),
                    inPacked + i * loop.packedStrideBytes(),
                    sink);
        }
    }
}
