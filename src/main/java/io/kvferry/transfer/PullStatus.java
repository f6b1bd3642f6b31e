package io.kvferry.transfer;

import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * A pull as callers see it.
 *
 * @param path {@code direct}, {@code packed}, {@code mapped}, or {@code mixed} where its parts differ
 * @param pathReason why a part was packed
 * @param firstToken the start of the range that it takes, once the offers are known
 * @param tokens the end of that range
 * @param groups in place of the range, where its pool has several
 * @param bytes how many have landed in its blocks
 * @param totalBytes how many it will take of what is offered so far
 * @param firstByteUs from its call's arrival until its first bytes had landed
 */
public record PullStatus(
        String id,
        State state,
        @Nullable String pool,
        @Nullable String path,
        @Nullable String pathReason,
        @Nullable Integer firstToken,
        @Nullable Integer tokens,
        @Nullable Map<String, PulledGroup> groups,
        long bytes,
        @Nullable Long totalBytes,
        long elapsedMs,
        @Nullable Long firstByteUs,
        @Nullable Failure error) {

    /** A state has no tokens. */
    public record PulledGroup(
            @Nullable String path,
            @Nullable Integer firstToken,
            @Nullable Integer tokens,
            long bytes,
            long totalBytes) {}

    static PullStatus cancelledUnseen(String id) {
        return new PullStatus(id, State.CANCELLED, null, null, null, null, null, null, 0, null, 0, null, null);
    }
}
