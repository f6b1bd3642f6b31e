package io.kvferry.transfer;

import org.jspecify.annotations.Nullable;

/**
 * A pull as callers see it.
 *
 * @param tokens the end of the range that it takes, once the offers are known
 * @param bytes how many have landed in its blocks
 */
public record PullStatus(
        String id,
        State state,
        @Nullable String pool,
        @Nullable String path,
        @Nullable Integer tokens,
        long bytes,
        long elapsedMs,
        @Nullable Failure error) {
    static PullStatus cancelledUnseen(String id) {
        return new PullStatus(id, State.CANCELLED, null, null, null, 0, 0, null);
    }
}
