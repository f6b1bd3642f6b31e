package io.kvferry.layout;

import java.util.Comparator;
import java.util.List;
import java.util.stream.Stream;

/** The bytes that a view touches, as nested steps from the outermost to the innermost. */
record Footprint(int segment, long offsetBytes, List<Step> steps) {
    /** @param reachBytes from the start of its first cell to the end of its last */
    record Step(int count, long strideBytes, long reachBytes) {}

    /** Views with equal strides are told apart in a few probes, and others may take one for each block. */
    private static final int MAX_PROBES = 100_000;

    static Footprint of(Layout layout, View view) {
        return of(layout, view, 0, layout.blocks());
    }

    /** Refuses a view whose own cells could overlap. */
    static Footprint of(Layout layout, View view, int firstBlock, int endBlock) {
        int cellBytes = layout.format().cellBytes();
        Step[] steps = Stream.concat(
                        Stream.of(new Step(cellBytes, 1, cellBytes)),
                        Stream.of(
                                        new Step(
                                                view.layers().count(),
                                                view.layers().strideBytes(),
                                                0),
                                        new Step(
                                                view.parts().count(),
                                                view.parts().strideBytes(),
                                                0),
                                        new Step(
                                                view.heads().count(),
                                                view.heads().strideBytes(),
                                                0),
                                        new Step(endBlock - firstBlock, view.blockStrideBytes(), 0),
                                        new Step(layout.cellsPerBlock(), view.tokenStrideBytes(), 0))
                                .filter(step -> step.count() > 1)
                                .sorted(Comparator.comparingLong(Step::strideBytes)))
                .toArray(Step[]::new);
        for (int i = 1; i < steps.length; i++) {
            Step step = steps[i];
            long innerBytes = steps[i - 1].reachBytes();
            if (step.strideBytes() < innerBytes) {
                throw new LayoutException("a view's cells overlap: it has a stride of %s bytes around %s bytes"
                        .formatted(step.strideBytes(), innerBytes));
            }
            if (step.strideBytes() > Layout.MAX_BYTES / step.count()) {
                throw new LayoutException("a view reaches over more than 64 TiB");
            }
            steps[i] = new Step(step.count(), step.strideBytes(), innerBytes + (step.count() - 1) * step.strideBytes());
        }
        return new Footprint(
                view.segment(),
                view.offsetBytes() + firstBlock * view.blockStrideBytes(),
                List.of(steps).reversed());
    }

    long endBytes() {
        return offsetBytes + steps.getFirst().reachBytes();
    }

    /** Exact, except that views too finely interleaved to tell count as overlapping. */
    boolean overlaps(Footprint other) {
        return segment == other.segment && new Search().meet(steps, other.steps, other.offsetBytes - offsetBytes);
    }

    private static final class Search {
        private int probes;

        /** Whether the two share a byte, when the second starts {@code shiftBytes} after the first. */
        boolean meet(List<Step> first, List<Step> second, long shiftBytes) {
            Step outer = first.getFirst();
            Step other = second.getFirst();
            if (shiftBytes >= outer.reachBytes() || -shiftBytes >= other.reachBytes()) {
                return false;
            }
            if ((isSolid(first) && isSolid(second)) || ++probes > MAX_PROBES) {
                return true;
            }
            if (isSolid(first) || (!isSolid(second) && outer.strideBytes() < other.strideBytes())) {
                return meet(second, first, -shiftBytes);
            }
            // With equal strides only the distance between two steps matters, so both can be peeled at once.
            boolean peelsBoth = second.size() > 1 && outer.strideBytes() == other.strideBytes();
            List<Step> inner = first.subList(1, first.size());
            List<Step> rest = peelsBoth ? second.subList(1, second.size()) : second;
            long strideBytes = outer.strideBytes();
            long lowest = Math.floorDiv(shiftBytes - inner.getFirst().reachBytes(), strideBytes) + 1;
            long highest = Math.floorDiv(shiftBytes + rest.getFirst().reachBytes() - 1, strideBytes);
            for (long i = Math.max(lowest, peelsBoth ? 1 - other.count() : 0);
                    i <= Math.min(highest, outer.count() - 1);
                    i++) {
                if (meet(inner, rest, shiftBytes - i * strideBytes)) {
                    return true;
                }
            }
            return false;
        }

        private static boolean isSolid(List<Step> steps) {
            long bytes = 1;
            for (Step step : steps) {
                bytes *= step.count();
            }
            return bytes == steps.getFirst().reachBytes();
        }
    }
}
