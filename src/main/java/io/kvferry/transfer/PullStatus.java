package io.kvferry.transfer;

import org.jspecify.annotations.Nullable;

/**
 * A pull as callers see it.
 *
 * @param path {@code direct}, {@code packed}, or {@code mixed} where its sources differ
 * @param pathReason why a source was not read on the direct path
 * @param tokens the end of the range that it takes, once the offers are known
 * @param bytes how many have landed in its blocks
 */
public record PullStatus(
        String id,
        State state,
        @Nullable String pool,
        @Nullable String path,
        @Nullable String pathReason,
        @Nullable Integer tokens,
        long bytes,
        long elapsedMs,
        @Nullable Failure error) {
    static PullStatus cancelledUnseen(String id) {
        return new PullStatus(id, State.CANCELLED, null, null, null, null, 0, 0, null);
    }
}
