package io.kvferry.layout;

import java.util.List;
import java.util.stream.Stream;

/**
 * How far a prefill has come. Each mark says that the layers below one id hold the tokens below one position; together
 * they are a staircase, which only rises.
 */
public record Readiness(List<Mark> marks) {
    /** No bound: every layer, or every token that the request has. */
    public static final int ALL = Integer.MAX_VALUE;

    public static final Readiness NOTHING = new Readiness(List.of());

    public record Mark(int layers, int tokens) {
        boolean includes(Mark other) {
            return layers >= other.layers && tokens >= other.tokens;
        }
    }

    public Readiness with(Mark mark) {
        if (mark.layers() == 0 || marks.stream().anyMatch(known -> known.includes(mark))) {
            return this;
        }
        return new Readiness(Stream.concat(marks.stream().filter(known -> !mark.includes(known)), Stream.of(mark))
                .toList());
    }

    public int tokensOf(int layerId) {
        int tokens = 0;
        for (Mark mark : marks) {
            tokens = layerId < mark.layers() ? Math.max(tokens, mark.tokens()) : tokens;
        }
        return tokens;
    }

    /** Where a layer's ready cells end, in a range that so far ends at {@code endToken}. */
    public int cellsOf(int layerId, int endToken, Layout layout) {
        int tokens = tokensOf(layerId);
        // An opaque page that is partly filled can still change, until its layer has all of its tokens.
        return tokens == ALL
                ? Math.ceilDiv(endToken, layout.tokensPerCell())
                : Math.min(tokens, endToken) / layout.tokensPerCell();
    }
}
