package io.kvferry.layout;

import java.util.ArrayList;
import java.util.List;

/** A band's cells for one span, as the fewest runs that one end can copy them in. */
final class Stencil {
    private record Loop(long count, long poolStrideBytes, long packedStrideBytes) {}

    private static final Loop ONCE = new Loop(1, 0, 0);

    private final int segment;
    private final long widthBytes;
    private final Loop rows;
    private final Loop[] outerLoops;

    Stencil(Band band, Side side, int tokens, boolean fewRuns) {
        segment = side.of(band.source(), band.target()).segment();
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
        widthBytes = loops.removeFirst().count();
        int chosen = 0;
        for (int i = 1; fewRuns && i < loops.size(); i++) {
            chosen = loops.get(i).count() > loops.get(chosen).count() ? i : chosen;
        }
        rows = loops.isEmpty() ? ONCE : loops.remove(chosen);
        outerLoops = loops.toArray(Loop[]::new);
    }

    /** Whether the cells are one stretch of the pool. */
    boolean isSolid() {
        return rows.count() == 1;
    }

    /** Emits the runs of {@code repeats} spans that follow each other in the pool. Only a solid stencil repeats. */
    void apply(long poolOffsetBytes, long packedOffsetBytes, int repeats, RunSink sink) {
        apply(outerLoops.length - 1, poolOffsetBytes, packedOffsetBytes, widthBytes * repeats, sink);
    }

    private void apply(int depth, long poolOffsetBytes, long packedOffsetBytes, long width, RunSink sink) {
        if (depth < 0) {
            sink.run(
                    segment,
                    poolOffsetBytes,
                    rows.poolStrideBytes(),
                    packedOffsetBytes,
                    rows.packedStrideBytes(),
                    width,
                    rows.count());
            return;
        }
        Loop loop = outerLoops[depth];
        for (long i = 0; i < loop.count(); i++) {
            apply(
                    depth - 1,
                    poolOffsetBytes + i * loop.poolStrideBytes(),
                    packedOffsetBytes + i * loop.packedStrideBytes(),
                    width,
                    sink);
        }
    }
}
