package io.kvferry.layout;

import static io.kvferry.layout.LayoutException.requireRange;

/** Consecutive layers, parts or heads that lie evenly spaced in memory. */
public record Axis(int first, int count, long strideBytes) {
    public Axis {
        requireRange("a view's first layer, part or head", first, 0, 4095);
        requireRange("a view's count of layers, parts or heads", count, 1, 4096);
        requireRange("a view's stride", strideBytes, 0, Layout.MAX_BYTES);
    }

    int end() {
        return first + count;
    }

    long offsetBytesOf(int id) {
        return (id - first) * strideBytes;
    }

    int sharedWith(Axis other) {
        return Math.max(0, Math.min(end(), other.end()) - Math.max(first, other.first));
    }
}
