package io.kvferry.layout;

import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;

/** Cuts what one source gives one target into pieces that are regular at both ends. */
final class Overlap {
    private Overlap() {}

    /** Refuses a share that the two layouts do not both hold, exactly once. */
    static List<Band> bands(Layout source, Layout target, List<Shard> share) {
        Format format = target.format();
        format.requireSameAs(source.format());
        List<Band> bands = new ArrayList<>();
        for (Shard wanted : share) {
            for (View to : target.views()) {
                for (View from : source.views()) {
                    Band.between(from, to, wanted, format.cellBytes()).ifPresent(bands::add);
                }
            }
        }
        long sharedBytes = bytesPerToken(bands);
        long wantedBytes = share.stream().mapToLong(Shard::area).sum() * format.parts() * format.cellBytes();
        if (sharedBytes != wantedBytes) {
            throw new LayoutException(
                    "the two pools share %s of the %s bytes wanted for each token".formatted(sharedBytes, wantedBytes));
        }
        return bands;
    }

    static long bytesPerToken(List<Band> bands) {
        return bands.stream().mapToLong(Band::bytesPerToken).sum();
    }

    /** Each span's first token, and then the end of the last. A span lies inside one block at both ends. */
    static int[] spanStarts(TokenRange tokens, Layout source, Layout target, int longestSpan) {
        IntStream.Builder starts = IntStream.builder();
        for (int token = tokens.first(); token < tokens.end(); ) {
            starts.add(token);
            int toBlockEnd = Math.min(
                    source.blockTokens() - token % source.blockTokens(),
                    target.blockTokens() - token % target.blockTokens());
            token += Math.min(Math.min(toBlockEnd, longestSpan), tokens.end() - token);
        }
        return starts.add(tokens.end()).build().toArray();
    }
}
