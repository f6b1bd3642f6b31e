package io.kvferry.transfer;

import org.jspecify.annotations.Nullable;

/** An offer as callers see it. One that was cancelled before it was made has only an id and a state. */
public record OfferStatus(
        String id,
        State state,
        @Nullable String pool,
        @Nullable String source,
        @Nullable Integer firstToken,
        @Nullable Integer tokens,
        @Nullable Boolean complete,
        @Nullable Long leaseRemainingMs,
        @Nullable Failure error) {
    static OfferStatus cancelledUnseen(String id) {
        return new OfferStatus(id, State.CANCELLED, null, null, null, null, null, null, null);
    }
}
