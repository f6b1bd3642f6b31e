package io.kvferry.layout;

/** Cuts tokens into <em>spans</em>, which lie inside one block at both ends. */
record Spans(int sourceBlockTokens, int targetBlockTokens) {
    /** The last place at or before this token where a span must start. */
    int startOf(int token) {
        return token - Math.min(token % sourceBlockTokens, token % targetBlockTokens);
    }

    /** The length of the span that starts at this token. */
    int lengthAt(int token, int endToken) {
        return longest() == 1
                ? 1
                : Math.min(
                        endToken - token,
                        Math.min(
                                sourceBlockTokens - token % sourceBlockTokens,
                                targetBlockTokens - token % targetBlockTokens));
    }

    int longest() {
        return Math.min(sourceBlockTokens, targetBlockTokens);
    }

    long offsetBytesOf(int token, Band band, Side side, BlockTable blocks) {
        return side == Side.SOURCE
                ? blocks.offsetBytesOf(token, sourceBlockTokens, band.source())
                : blocks.offsetBytesOf(token, targetBlockTokens, band.target());
    }
}
