package io.kvferry.layout;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * The order in which a slice travels on the packed path. Both ends make the same plan from the same arguments, and each
 * walks it with its own block ids, so no descriptor list crosses the wire. Its size does not depend on the tokens.
 *
 * <p>A <em>tile</em> is one token of one {@linkplain Band band}; tiles are numbered band by band. A <em>chunk</em> is
 * as many consecutive tiles as fit in {@code chunkBytes} and end a {@linkplain Spans span}, packed span by span.
 */
public final class Plan {
    public record Chunk(long firstTile, long endTile, int sizeBytes) {}

    private final List<Band> bands = new ArrayList<>();
    private final Spans spans;
    private final TokenRange tokens;
    private final int chunkBytes;
    private final long sizeBytes;

    public Plan(Match match, Slice slice, int chunkBytes) {
        LayoutException.requireRange("the chunk size", chunkBytes, 1, Integer.MAX_VALUE);
        this.chunkBytes = chunkBytes;
        spans = match.spans();
        tokens = slice.tokens();
        for (Band band : match.bandsOf(slice)) {
            // A span should fit in a chunk, but not at the price of cutting cells that fit by themselves.
            int cellBytes = Math.min(chunkBytes, band.dimensions().getLast().count());
            band.cutInto(bands, Math.max(cellBytes, chunkBytes / spans.longest()));
        }
        sizeBytes = Band.bytesPerToken(bands) * tokens.count();
    }

    public long sizeBytes() {
        return sizeBytes;
    }

    public int chunkBytes() {
        return chunkBytes;
    }

    public long tiles() {
        return (long) bands.size() * tokens.count();
    }

    public Chunk chunkAt(long firstTile) {
        LayoutException.requireRange("a chunk's first tile", firstTile, 0, tiles() - 1);
        long bytes = 0;
        long tile = firstTile;
        while (tile < tiles()) {
            long bytesPerToken = bandOf(tile).bytesPerToken();
            int first = tokenOf(tile);
            int fitting = (int) Math.min(tokens.end() - first, (chunkBytes - bytes) / bytesPerToken);
            if (first + fitting < tokens.end()) {
                int inWholeSpans = Math.max(0, spans.startOf(first + fitting) - first);
                int taken = inWholeSpans == 0 && bytes == 0 ? fitting : inWholeSpans;
                return new Chunk(firstTile, tile + taken, (int) (bytes + taken * bytesPerToken));
            }
            bytes += fitting * bytesPerToken;
            tile += fitting;
        }
        return new Chunk(firstTile, tile, (int) bytes);
    }

    /** Emits the runs between one end's blocks and the packed chunk. */
    public void walk(Chunk chunk, Side side, BlockTable blocks, RunSink sink) {
        long packedOffsetBytes = 0;
        for (long tile = chunk.firstTile(); tile < chunk.endTile(); ) {
            Band band = bandOf(tile);
            int first = tokenOf(tile);
            int count = (int) Math.min(tokens.end() - first, chunk.endTile() - tile);
            walkBand(band, first, first + count, side, blocks, packedOffsetBytes, sink);
            packedOffsetBytes += band.bytesPerToken() * count;
            tile += count;
        }
    }

    private void walkBand(Band band, int first, int end, Side side, BlockTable blocks, long packedBytes, RunSink sink) {
        long bytesPerToken = band.bytesPerToken();
        Map<Integer, Stencil> stencilsByLength = new HashMap<>();
        for (int token = first; token < end; ) {
            int length = spans.lengthAt(token, end);
            Stencil stencil =
                    stencilsByLength.computeIfAbsent(length, _ -> new Stencil(band, side, length, sink.wantsFewRuns()));
            while (token < end && spans.lengthAt(token, end) == length) {
                long offsetBytes = spans.offsetBytesOf(token, band, side, blocks);
                long pitchBytes = 0;
                int repeats = 1;
                for (int next = token + length; next < end && spans.lengthAt(next, end) == length; next += length) {
                    long distanceBytes = spans.offsetBytesOf(next, band, side, blocks) - offsetBytes;
                    pitchBytes = repeats == 1 ? distanceBytes : pitchBytes;
                    if (distanceBytes != repeats * pitchBytes || !stencil.repeatsAt(pitchBytes)) {
                        break;
                    }
                    repeats++;
                }
                long packedOffsetBytes = packedBytes + (token - first) * bytesPerToken;
                stencil.apply(band.offsetBytes(side) + offsetBytes, packedOffsetBytes, repeats, pitchBytes, sink);
                token += repeats * length;
            }
        }
    }

    private Band bandOf(long tile) {
        return bands.get((int) (tile / tokens.count()));
    }

    private int tokenOf(long tile) {
        return tokens.first() + (int) (tile % tokens.count());
    }
}
