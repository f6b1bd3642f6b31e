package io.kvferry.transfer;

import io.kvferry.pool.Problem;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** An offer as it was asked for. {@code tokens} is the end of the range, or null for all that the blocks hold. */
public record OfferSpec(
        String pool,
        List<Integer> blocks,
        int firstToken,
        @Nullable Integer tokens,
        int leaseMs,
        boolean complete) {
    public OfferSpec {
        Problem.requireRange("lease_ms", leaseMs, 1, Limits.MAX_DURATION_MS);
    }

    /** What an incomplete offer gains. Null leaves the blocks as they are, and takes all of their tokens. */
    public record Growth(
            @Nullable List<Integer> blocks, @Nullable Integer tokens, boolean complete) {}
}
