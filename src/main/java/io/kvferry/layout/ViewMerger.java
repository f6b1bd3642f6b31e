package io.kvferry.layout;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.function.BiFunction;
import java.util.function.Function;

/** Joins views that lie evenly spaced in one segment, so that one 2D copy can serve all of their layers. */
final class ViewMerger {
    private ViewMerger() {}

    static List<View> merge(List<View> views) {
        List<View> byParts = along(
                views,
                View::parts,
                (view, parts) -> with(view, view.offsetBytes(), view.layers(), parts),
                Comparator.comparingInt(view -> view.layers().first()));
        return along(
                byParts,
                View::layers,
                (view, layers) -> with(view, view.offsetBytes(), layers, view.parts()),
                Comparator.comparingInt(view -> view.parts().first()));
    }

    private static List<View> along(
            List<View> views,
            Function<View, Axis> axisOf,
            BiFunction<View, Axis, View> withAxis,
            Comparator<View> rows) {
        List<View> sorted = new ArrayList<>(views);
        sorted.sort(rows.thenComparingInt(view -> view.heads().first())
                .thenComparingInt(view -> axisOf.apply(view).first()));
        List<View> merged = new ArrayList<>();
        for (View view : sorted) {
            if (!merged.isEmpty()) {
                View last = merged.getLast();
                Axis run = axisOf.apply(last);
                Axis next = axisOf.apply(view);
                long strideBytes = run.count() > 1 ? run.strideBytes() : view.offsetBytes() - last.offsetBytes();
                boolean alikeOtherwise =
                        withAxis.apply(view, run).equals(with(last, view.offsetBytes(), last.layers(), last.parts()));
                if (alikeOtherwise
                        && next.count() == 1
                        && next.first() == run.end()
                        && strideBytes > 0
                        && view.offsetBytes() == last.offsetBytes() + run.count() * strideBytes) {
                    merged.set(
                            merged.size() - 1,
                            withAxis.apply(last, new Axis(run.first(), run.count() + 1, strideBytes)));
                    continue;
                }
            }
            merged.add(view);
        }
        return merged;
    }

    private static View with(View view, long offsetBytes, Axis layers, Axis parts) {
        return new View(
                view.segment(),
                offsetBytes,
                layers,
                parts,
                view.heads(),
                view.blockStrideBytes(),
                view.tokenStrideBytes());
    }
}
