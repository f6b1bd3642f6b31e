package io.kvferry.transfer;

import io.kvferry.layout.Readiness;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * An offer as callers see it. One that was cancelled before it was made has only an id and a state.
 *
 * @param groups in place of {@code firstToken}, {@code tokens} and {@code ready}, where its pool has several
 * @param ready while it is incomplete, what may move
 */
public record OfferStatus(
        String id,
        State state,
        @Nullable String pool,
        @Nullable String source,
        @Nullable Integer firstToken,
        @Nullable Integer tokens,
        @Nullable Map<String, OfferedGroup> groups,
        @Nullable Boolean complete,
        @Nullable List<Ready> ready,
        @Nullable Long leaseRemainingMs,
        @Nullable Failure error) {

    /** A state has no tokens. */
    public record OfferedGroup(
            int blocks,
            @Nullable Integer firstToken,
            @Nullable Integer tokens,
            @Nullable List<Ready> ready) {}

    /** A bound that is left out means all. */
    public record Ready(@Nullable Integer layers, @Nullable Integer tokens) {
        static Ready of(Readiness.Mark mark) {
            return new Ready(
                    mark.layers() == Readiness.ALL ? null : mark.layers(),
                    mark.tokens() == Readiness.ALL ? null : mark.tokens());
        }
    }

    static OfferStatus cancelledUnseen(String id) {
        return new OfferStatus(id, State.CANCELLED, null, null, null, null, null, null, null, null, null);
    }
}
