package io.kvferry.layout;

import static io.kvferry.layout.LayoutException.requireRange;

import java.util.List;

/** Where one pool keeps each of its cells. It holds offsets into the pool's segments, and never an address. */
public record Layout(Format format, Shard shard, int blocks, int blockTokens, List<View> views) {
    static final int MAX_VIEWS = 1024;
    static final long MAX_BYTES = 1L << 46;
    private static final String AXES = "LBKHN";

    public Layout {
        requireGeometry(format, shard, blocks, blockTokens);
        requireRange("the number of views", views.size(), 1, MAX_VIEWS);
        views = List.copyOf(views);
    }

    /** One segment with no gaps. {@code order} names the axes, outermost first. */
    public static Layout dense(Format format, Shard shard, int blocks, int blockTokens, String order) {
        requireGeometry(format, shard, blocks, blockTokens);
        if (order.length() != AXES.length() || !AXES.chars().allMatch(axis -> order.indexOf(axis) >= 0)) {
            throw new LayoutException("order is '%s', but must have each of L, B, K, H and N once".formatted(order));
        }
        int[] counts = {shard.layers(), blocks, format.parts(), shard.heads(), blockTokens};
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
                new Axis(shard.firstLayer(), shard.layers(), strides[0]),
                new Axis(0, format.parts(), strides[2]),
                new Axis(shard.firstHead(), shard.heads(), strides[3]),
                strides[1],
                strides[4]);
        return new Layout(format, shard, blocks, blockTokens, List.of(view));
    }

    /** Proves that an engine's views give each cell a place of its own in these segments, and joins those it can. */
    public Layout fittedTo(List<Long> segmentBytes) {
        ViewCheck.run(this, segmentBytes);
        return new Layout(format, shard, blocks, blockTokens, ViewMerger.merge(views));
    }

    public Layout withBlocks(int count) {
        return new Layout(format, shard, count, blockTokens, views);
    }

    /** The bytes of all cells, without any gaps between them. */
    public long sizeBytes() {
        return shard.area() * format.parts() * format.cellBytes() * blockTokens * blocks;
    }

    private static void requireGeometry(Format format, Shard shard, int blocks, int blockTokens) {
        requireRange("blocks", blocks, 1, 1 << 24);
        requireRange("block_tokens", blockTokens, 1, 1 << 20);
        if (!format.whole().contains(shard)) {
            throw new LayoutException("the shard (%s) lies outside the model (%s)".formatted(shard, format.whole()));
        }
        double sizeBytes = (double) shard.area() * format.parts() * format.cellBytes() * blockTokens * blocks;
        if (sizeBytes > (double) MAX_BYTES) {
            throw new LayoutException("the pool would take %.3g bytes, and the limit is 64 TiB".formatted(sizeBytes));
        }
    }
}
