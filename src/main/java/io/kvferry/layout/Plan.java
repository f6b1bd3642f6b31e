package io.kvferry.layout;

import java.util.ArrayList;
import java.util.List;

/**
 * The order in which one source's cells travel to one target. Both ends make the same plan from the same arguments, and
 * each walks it with its own block ids, so no descriptor list crosses the wire.
 *
 * <p>The tokens are cut into <em>spans</em> that lie inside one block at both ends, and the layers, parts and heads
 * into {@linkplain Band bands}. A <em>tile</em> is one band of one span; tiles are numbered band by band. A
 * <em>chunk</em> is as many consecutive tiles as fit in {@code chunkBytes}, packed without gaps.
 */
public final class Plan {
    public record Chunk(long firstTile, long endTile, int sizeBytes) {}

    private final List<Band> bands = new ArrayList<>();
    /** Each span's first token, and then the end of the last. */
    private final int[] spanStarts;

    private final int chunkBytes;
    private final long sizeBytes;

    public Plan(Layout source, Layout target, List<Shard> share, TokenRange tokens, int chunkBytes) {
        LayoutException.requireRange("the chunk size", chunkBytes, 1, Integer.MAX_VALUE);
        this.chunkBytes = chunkBytes;
        int longestSpan = Math.clamp(
                chunkBytes / target.format().cellBytes(), 1, Math.min(source.blockTokens(), target.blockTokens()));
        Overlap.bands(source, target, share).forEach(band -> band.cutInto(bands, chunkBytes / longestSpan));
        spanStarts = Overlap.spanStarts(tokens, source, target, longestSpan);
        sizeBytes = Overlap.bytesPerToken(bands) * tokens.count();
    }

    public long sizeBytes() {
        return sizeBytes;
    }

    public long tiles() {
        return (long) bands.size() * spans();
    }

    public Chunk chunkAt(long firstTile) {
        LayoutException.requireRange("a chunk's first tile", firstTile, 0, tiles() - 1);
        long bytes = 0;
        long tile = firstTile;
        while (tile < tiles()) {
            long bytesPerToken = bandOf(tile).bytesPerToken();
            for (int span = spanOf(tile); span < spans(); span++, tile++) {
                long tileBytes = bytesPerToken * tokensIn(span);
                if (bytes + tileBytes > chunkBytes) {
                    return new Chunk(firstTile, tile, (int) bytes);
                }
                bytes += tileBytes;
            }
        }
        return new Chunk(firstTile, tile, (int) bytes);
    }

    /** Emits the runs between one end's blocks and the packed chunk. */
    public void walk(Chunk chunk, Side side, BlockTable blocks, RunSink sink) {
        long packedOffsetBytes = 0;
        for (long tile = chunk.firstTile(); tile < chunk.endTile(); ) {
            Band band = bandOf(tile);
            int firstSpan = spanOf(tile);
            int endSpan = (int) Math.min(spans(), firstSpan + chunk.endTile() - tile);
            walkSpans(band, firstSpan, endSpan, side, blocks, packedOffsetBytes, sink);
            packedOffsetBytes += band.bytesPerToken() * (spanStarts[endSpan] - spanStarts[firstSpan]);
            tile += endSpan - firstSpan;
        }
    }

    private void walkSpans(
            Band band, int firstSpan, int endSpan, Side side, BlockTable blocks, long packedOffsetBytes, RunSink sink) {
        View view = side.of(band.source(), band.target());
        long bandOffsetBytes = side == Side.SOURCE ? band.sourceOffsetBytes() : band.targetOffsetBytes();
        for (int span = firstSpan; span < endSpan; ) {
            int tokens = tokensIn(span);
            long tileBytes = band.bytesPerToken() * tokens;
            Stencil stencil = new Stencil(band, side, tokens, sink.wantsFewRuns());
            while (span < endSpan && tokensIn(span) == tokens) {
                long offsetBytes = blocks.offsetBytesOf(spanStarts[span], view);
                int adjacent = 1;
                while (stencil.isSolid()
                        && span + adjacent < endSpan
                        && tokensIn(span + adjacent) == tokens
                        && blocks.offsetBytesOf(spanStarts[span + adjacent], view)
                                == offsetBytes + adjacent * tileBytes) {
                    adjacent++;
                }
                stencil.apply(bandOffsetBytes + offsetBytes, packedOffsetBytes, adjacent, sink);
                packedOffsetBytes += adjacent * tileBytes;
                span += adjacent;
            }
        }
    }

    private int spans() {
        return spanStarts.length - 1;
    }

    private Band bandOf(long tile) {
        return bands.get((int) (tile / spans()));
    }

    private int spanOf(long tile) {
        return (int) (tile % spans());
    }

    private int tokensIn(int span) {
        return spanStarts[span + 1] - spanStarts[span];
    }
}
