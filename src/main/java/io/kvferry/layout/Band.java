package io.kvferry.layout;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;

/**
 * A box of cells that is evenly strided in both pools. It says nothing of blocks: a plan repeats it for each span of a
 * request's tokens.
 *
 * @param dimensions in the order of the packed bytes, outermost first
 */
record Band(View source, View target, long sourceOffsetBytes, long targetOffsetBytes, List<Dimension> dimensions) {

    /** @param count ignored for the token dimension, where each span brings its own */
    record Dimension(boolean isTokens, int count, long sourceStrideBytes, long targetStrideBytes) {
        int countFor(int tokens) {
            return isTokens ? tokens : count;
        }

        long strideBytes(Side side) {
            return side == Side.SOURCE ? sourceStrideBytes : targetStrideBytes;
        }
    }

    /** The wanted cells that both views hold. */
    static Optional<Band> between(View source, View target, Shard wanted, int cellBytes) {
        if (!source.sharesCellsWith(target)) {
            return Optional.empty();
        }
        return wanted.intersect(source.shard())
                .flatMap(target.shard()::intersect)
                .map(shared -> over(source, target, shared, cellBytes));
    }

    private static Band over(View source, View target, Shard shared, int cellBytes) {
        int firstPart = Math.max(source.parts().first(), target.parts().first());
        List<Dimension> dimensions = new ArrayList<>(List.of(
                across(shared.layers(), source.layers(), target.layers()),
                across(source.parts().sharedWith(target.parts()), source.parts(), target.parts()),
                across(shared.heads(), source.heads(), target.heads()),
                new Dimension(true, 1, source.tokenStrideBytes(), target.tokenStrideBytes())));
        // Packing follows the target's order, since scattered writes cost more than scattered reads.
        dimensions.sort(Comparator.comparingLong(Dimension::targetStrideBytes).reversed());
        dimensions.add(new Dimension(false, cellBytes, 1, 1));
        return new Band(
                source,
                target,
                source.offsetBytesOf(shared.firstLayer(), firstPart, shared.firstHead()),
                target.offsetBytesOf(shared.firstLayer(), firstPart, shared.firstHead()),
                dimensions);
    }

    private static Dimension across(int count, Axis source, Axis target) {
        return new Dimension(false, count, source.strideBytes(), target.strideBytes());
    }

    long bytesPerToken() {
        long bytes = 1;
        for (Dimension dimension : dimensions) {
            bytes *= dimension.count();
        }
        return bytes;
    }

    /** Cuts along the outer dimensions into even pieces that are small enough. */
    void cutInto(List<Band> pieces, long maxBytesPerToken) {
        if (bytesPerToken() <= maxBytesPerToken) {
            pieces.add(this);
            return;
        }
        int outermost = 0;
        while (dimensions.get(outermost).count() == 1) {
            outermost++;
        }
        Dimension cut = dimensions.get(outermost);
        int longest = (int) Math.max(1, maxBytesPerToken / (bytesPerToken() / cut.count()));
        int length = Math.ceilDiv(cut.count(), Math.ceilDiv(cut.count(), longest));
        for (int start = 0; start < cut.count(); start += length) {
            List<Dimension> shorter = new ArrayList<>(dimensions);
            int count = Math.min(length, cut.count() - start);
            shorter.set(outermost, new Dimension(false, count, cut.sourceStrideBytes(), cut.targetStrideBytes()));
            new Band(
                            source,
                            target,
                            sourceOffsetBytes + start * cut.sourceStrideBytes(),
                            targetOffsetBytes + start * cut.targetStrideBytes(),
                            shorter)
                    .cutInto(pieces, maxBytesPerToken);
        }
    }
}
