package io.kvferry.layout;

import java.util.Comparator;
import java.util.List;
import java.util.stream.Stream;

/** Proves that views cover their shard exactly once, stay inside their segments, and never alias. */
final class ViewCheck {
    private ViewCheck() {}

    static void run(Layout layout, List<Long> segmentBytes) {
        requireExactCover(layout);
        List<View> views = layout.views();
        List<Footprint> footprints =
                views.stream().map(view -> Footprint.of(layout, view)).toList();
        for (int i = 0; i < views.size(); i++) {
            Footprint footprint = footprints.get(i);
            int segment = footprint.segment();
            if (segment >= segmentBytes.size()) {
                throw new LayoutException("view %s names segment %s, which was not attached".formatted(i, segment));
            }
            if (footprint.endBytes() > segmentBytes.get(segment)) {
                throw new LayoutException("view %s ends at byte %s of a segment of %s bytes"
                        .formatted(i, footprint.endBytes(), segmentBytes.get(segment)));
            }
            for (int j = 0; j < i; j++) {
                if (footprint.mayOverlap(footprints.get(j))) {
                    throw new LayoutException(
                            "views %s and %s overlap in memory, or interleave with unequal strides".formatted(j, i));
                }
            }
        }
    }

    private static void requireExactCover(Layout layout) {
        List<View> views = layout.views();
        long covered = 0;
        for (int i = 0; i < views.size(); i++) {
            View view = views.get(i);
            if (!layout.shard().contains(view.shard())
                    || view.parts().end() > layout.format().parts()) {
                throw new LayoutException("view %s has cells outside the shard (%s)".formatted(i, layout.shard()));
            }
            for (int j = 0; j < i; j++) {
                if (view.sharesCellsWith(views.get(j))) {
                    throw new LayoutException("views %s and %s both hold some of the same cells".formatted(j, i));
                }
            }
            covered += view.shard().area() * view.parts().count();
        }
        long wanted = layout.shard().area() * layout.format().parts();
        if (covered != wanted) {
            throw new LayoutException(
                    "the views hold %s of the shard's %s cells for each token".formatted(covered, wanted));
        }
    }

    /** One axis of a view; {@code innerBytes} is how far one step's cells reach. */
    private record Step(int count, long strideBytes, long innerBytes) {}

    /** The bytes that a view touches, as steps from the outermost to the innermost. */
    private record Footprint(int segment, long offsetBytes, long endBytes, int cellBytes, List<Step> steps) {
        static Footprint of(Layout layout, View view) {
            Step[] steps = Stream.of(
                            new Step(view.layers().count(), view.layers().strideBytes(), 0),
                            new Step(view.parts().count(), view.parts().strideBytes(), 0),
                            new Step(view.heads().count(), view.heads().strideBytes(), 0),
                            new Step(layout.blocks(), view.blockStrideBytes(), 0),
                            new Step(layout.blockTokens(), view.tokenStrideBytes(), 0))
                    .filter(step -> step.count() > 1)
                    .sorted(Comparator.comparingLong(Step::strideBytes))
                    .toArray(Step[]::new);
            int cellBytes = layout.format().cellBytes();
            long reachBytes = cellBytes;
            for (int i = 0; i < steps.length; i++) {
                Step step = steps[i];
                if (step.strideBytes() < reachBytes) {
                    throw new LayoutException("a view's cells overlap: it has a stride of %s bytes around %s bytes"
                            .formatted(step.strideBytes(), reachBytes));
                }
                if (step.strideBytes() > Layout.MAX_BYTES / step.count()) {
                    throw new LayoutException("a view reaches over more than 64 TiB");
                }
                steps[i] = new Step(step.count(), step.strideBytes(), reachBytes);
                reachBytes += (step.count() - 1) * step.strideBytes();
            }
            return new Footprint(
                    view.segment(),
                    view.offsetBytes(),
                    view.offsetBytes() + reachBytes,
                    cellBytes,
                    List.of(steps).reversed());
        }

        boolean mayOverlap(Footprint other) {
            if (segment != other.segment || offsetBytes >= other.endBytes || other.offsetBytes >= endBytes) {
                return false;
            }
            return !steps.equals(other.steps) || meetsItselfShiftedBy(Math.abs(offsetBytes - other.offsetBytes), 0);
        }

        /** Steps nest, so on each only the two nearest multiples of the stride can absorb the shift. */
        private boolean meetsItselfShiftedBy(long shiftBytes, int depth) {
            if (depth == steps.size()) {
                return shiftBytes < cellBytes;
            }
            Step step = steps.get(depth);
            long nearest = shiftBytes / step.strideBytes();
            for (long multiple = nearest; multiple <= nearest + 1 && multiple < step.count(); multiple++) {
                long restBytes = Math.abs(shiftBytes - multiple * step.strideBytes());
                if (restBytes < step.innerBytes() && meetsItselfShiftedBy(restBytes, depth + 1)) {
                    return true;
                }
            }
            return false;
        }
    }
}
