package io.kvferry.layout;

import static io.kvferry.layout.LayoutException.requireRange;

import java.util.List;
import java.util.function.IntUnaryOperator;

/** Where one section of a pool keeps each of its cells. It holds offsets into segments, and never an address. */
public record Layout(Format format, Shard shard, int blocks, int blockTokens, List<View> views) {
    static final int MAX_VIEWS = 1024;
    static final long MAX_BYTES = 1L << 46;
    private static final String AXES = "LBKHN";

    public Layout {
        requireGeometry(format, shard, blocks, blockTokens);
        requireRange("the number of views", views.size(), 1, MAX_VIEWS);
        views = List.copyOf(views);
    }

    /** The start of segment 0, with no gaps. {@code order} names the axes, outermost first. */
    public static Layout dense(Format format, Shard shard, int blocks, int blockTokens, String order) {
        requireGeometry(format, shard, blocks, blockTokens);
        if (order.length() != AXES.length() || !AXES.chars().allMatch(axis -> order.indexOf(axis) >= 0)) {
            throw new LayoutException("order is '%s', but must have each of L, B, K, H and N once".formatted(order));
        }
        int[] counts = {shard.layers(), blocks, format.parts(), shard.heads(), cellsPerBlock(format, blockTokens)};
        long[] strides = new long[AXES.length()];
        long strideBytes = format.cellBytes();
        for (int position = order.length() - 1; position >= 0; position--) {
            int axis = AXES.indexOf(order.charAt(position));
            strides[axis] = strideBytes;
            strideBytes *= counts[axis];
        }
        View view = new View(
                0,
                0,
                new Axis(0, shard.layers(), strides[0]),
                new Axis(0, format.parts(), strides[2]),
                new Axis(shard.firstHead(), shard.heads(), strides[3]),
                strides[1],
                strides[4]);
        return new Layout(format, shard, blocks, blockTokens, List.of(view));
    }

    /** The same cells, further on and in other segments. */
    public Layout moved(IntUnaryOperator newSegment, long byBytes) {
        return withViews(views.stream()
                .map(view -> view.at(newSegment.applyAsInt(view.segment()), view.offsetBytes() + byBytes))
                .toList());
    }

    Layout withViews(List<View> others) {
        return new Layout(format, shard, blocks, blockTokens, others);
    }

    Layout withBlocks(int count) {
        return new Layout(format, shard, count, blockTokens, views);
    }

    /** The bytes of all cells, without any gaps between them. */
    public long sizeBytes() {
        return shard.area() * format.parts() * format.cellBytes() * cellsPerBlock() * blocks;
    }

    /** Where its last cell ends. */
    public long endBytes() {
        return views.stream()
                .mapToLong(view -> Footprint.of(this, view).endBytes())
                .max()
                .orElseThrow();
    }

    /** The planner takes an opaque page for one token. This is how many of a request's tokens that stands for. */
    public int tokensPerCell() {
        return blockTokens / cellsPerBlock();
    }

    int cellsPerBlock() {
        return cellsPerBlock(format, blockTokens);
    }

    private static int cellsPerBlock(Format format, int blockTokens) {
        return format.hasOpaquePages() ? 1 : blockTokens;
    }

    void requireFitsWith(Layout source) {
        Differences differences = new Differences();
        format.compareWith(source.format, differences);
        if (format.hasOpaquePages()) {
            differences.compare("an opaque page's block_tokens", blockTokens, source.blockTokens);
        }
        differences.requireNone();
    }

    private static void requireGeometry(Format format, Shard shard, int blocks, int blockTokens) {
        requireRange("blocks", blocks, 1, 1 << 24);
        requireRange("block_tokens", blockTokens, 1, 1 << 20);
        if (shard.layerIds().getLast() >= format.layers() || shard.endHead() > format.kvHeads()) {
            throw new LayoutException("the shard (%s) lies outside the model (%s)".formatted(shard, format.whole()));
        }
        double sizeBytes = (double) shard.area()
                * format.parts()
                * format.cellBytes()
                * cellsPerBlock(format, blockTokens)
                * blocks;
        if (sizeBytes > (double) MAX_BYTES) {
            throw new LayoutException("the pool would take %.3g bytes, and the limit is 64 TiB".formatted(sizeBytes));
        }
    }
}
