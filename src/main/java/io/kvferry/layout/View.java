package io.kvferry.layout;

import static io.kvferry.layout.LayoutException.requireRange;

/**
 * A box of cells in one segment of a pool's memory. A cell starts at {@code offsetBytes} plus, on each of the five
 * axes, its distance from the view's first cell times that axis's stride.
 *
 * @param layers by their positions in the shard, so that layers with gaps between their ids can be one view
 */
public record View(
        int segment,
        long offsetBytes,
        Axis layers,
        Axis parts,
        Axis heads,
        long blockStrideBytes,
        long tokenStrideBytes) {
    public View {
        requireRange("a view's segment", segment, 0, Layout.MAX_VIEWS - 1);
        requireRange("a view's offset", offsetBytes, 0, Layout.MAX_BYTES);
        requireRange("a view's block stride", blockStrideBytes, 0, Layout.MAX_BYTES);
        requireRange("a view's token stride", tokenStrideBytes, 0, Layout.MAX_BYTES);
    }

    View at(int otherSegment, long otherOffsetBytes) {
        return new View(otherSegment, otherOffsetBytes, layers, parts, heads, blockStrideBytes, tokenStrideBytes);
    }

    /** Without the layers before this one. */
    View fromLayer(int layer) {
        Axis rest = new Axis(layer, layers.end() - layer, layers.strideBytes());
        return new View(
                segment,
                offsetBytes + layers.offsetBytesOf(layer),
                rest,
                parts,
                heads,
                blockStrideBytes,
                tokenStrideBytes);
    }

    long offsetBytesOf(int layer, int part, int head) {
        return offsetBytes + layers.offsetBytesOf(layer) + parts.offsetBytesOf(part) + heads.offsetBytesOf(head);
    }

    boolean sharesCellsWith(View other) {
        return layers.sharedWith(other.layers) > 0
                && parts.sharedWith(other.parts) > 0
                && heads.sharedWith(other.heads) > 0;
    }
}
