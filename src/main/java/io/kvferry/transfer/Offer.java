package io.kvferry.transfer;

import io.kvferry.layout.BlockTable;
import io.kvferry.layout.TokenRange;
import io.kvferry.peer.Message.OfferRef;
import io.kvferry.pool.BlockHolds.Holder;
import io.kvferry.pool.Code;
import io.kvferry.pool.Pool;
import io.kvferry.pool.Problem;
import java.util.concurrent.Future;
import org.jspecify.annotations.Nullable;

/** Blocks that hold a request's tokens, kept from reuse under a lease. */
final class Offer implements Transfer<OfferStatus> {
    interface Observer {
        boolean isBeingRead(Offer offer);

        void onFinal(Offer offer);
    }

    private final OfferRef ref;
    private final Pool pool;
    private final int leaseMs;
    private final Readers readers;
    private final Timeline timeline;
    private final Observer observer;

    private BlockTable blocks;
    private TokenRange tokens;
    private boolean complete;
    private State state = State.HELD;
    private @Nullable Failure cause;
    private long deadlineMs;
    private Future<?> timer;

    Offer(String id, Pool pool, OfferSpec spec, Readers readers, Timeline timeline, Observer observer) {
        this.ref = new OfferRef(pool.address(), id);
        this.pool = pool;
        this.leaseMs = spec.leaseMs();
        this.readers = readers;
        this.timeline = timeline;
        this.observer = observer;
        complete = spec.complete();
        blocks = pool.blockTable(spec.firstToken(), spec.blocks());
        tokens = rangeOf(blocks, spec.tokens(), complete);
        pool.holds().take(blocks, Holder.OFFER);
        deadlineMs = timeline.nowMs() + leaseMs;
        timer = timeline.after(leaseMs, this::onTimer);
    }

    private static TokenRange rangeOf(BlockTable blocks, @Nullable Integer end, boolean complete) {
        TokenRange capacity = blocks.capacity();
        if (complete && blocks.size() == 0) {
            throw new Problem(Code.INVALID_BLOCKS, "blocks is empty: an offer needs at least one");
        }
        if (end == null) {
            return capacity;
        }
        if (end > capacity.end()) {
            throw new Problem(
                    Code.INVALID_BLOCKS,
                    "too few blocks: tokens is %s, and %s blocks end at token %s"
                            .formatted(end, blocks.size(), capacity.end()));
        }
        Problem.requireRange("tokens", end, capacity.first() + (complete ? 1 : 0), capacity.end());
        return new TokenRange(capacity.first(), end);
    }

    /** Repeating a growth changes nothing, even the one that completed the offer. */
    void grow(OfferSpec.Growth growth) {
        BlockTable more = growth.blocks() == null ? blocks : pool.blockTable(tokens.first(), growth.blocks());
        Integer end = growth.blocks() == null && growth.tokens() == null ? (Integer) tokens.end() : growth.tokens();
        TokenRange longer = rangeOf(more, end, growth.complete());
        if (!more.continues(blocks)) {
            throw new Problem(
                    Code.INVALID_BLOCKS, "blocks must start with the %s already offered".formatted(blocks.size()));
        }
        Problem.requireRange("tokens", longer.end(), tokens.end(), Integer.MAX_VALUE);
        if (complete && (more.size() > blocks.size() || !longer.equals(tokens))) {
            throw new Problem(Code.OFFER_CLOSED, "offer %s is complete, and cannot grow".formatted(ref.offerId()));
        }
        pool.holds().take(more, Holder.OFFER);
        pool.holds().giveBack(blocks, Holder.OFFER);
        blocks = more;
        tokens = longer;
        complete |= growth.complete();
        renew();
    }

    /** Looks at the clock first, since a timer can be late. */
    boolean isStillHeld() {
        if (state == State.HELD && timeline.nowMs() >= deadlineMs) {
            if (observer.isBeingRead(this)) {
                renew();
            } else {
                end(State.EXPIRED, null);
            }
        }
        return state == State.HELD;
    }

    private void onTimer() {
        if (isStillHeld()) {
            timer = timeline.after(deadlineMs - timeline.nowMs(), this::onTimer);
        }
    }

    void renew() {
        extendLease(leaseMs);
    }

    /** Never shortens it. */
    void extendLease(int fromNowMs) {
        deadlineMs = Math.max(deadlineMs, timeline.nowMs() + fromNowMs);
    }

    void releaseIfAllRead() {
        if (readers.allFinished()) {
            end(State.RELEASED, null);
        }
    }

    @Override
    public void cancel(@Nullable Failure why) {
        end(State.CANCELLED, why);
    }

    /** It waits for no gather: one that is still running can never be confirmed. */
    private void end(State last, @Nullable Failure why) {
        if (state == State.HELD) {
            state = last;
            cause = why;
            timer.cancel(false);
            pool.holds().giveBack(blocks, Holder.OFFER);
            observer.onFinal(this);
        }
    }

    OfferRef ref() {
        return ref;
    }

    BlockTable blocks() {
        return blocks;
    }

    TokenRange tokens() {
        return tokens;
    }

    boolean isComplete() {
        return complete;
    }

    Readers readers() {
        return readers;
    }

    @Override
    public Pool pool() {
        return pool;
    }

    @Override
    public OfferStatus status() {
        return new OfferStatus(
                ref.offerId(),
                state,
                pool.name(),
                ref.source(),
                tokens.first(),
                tokens.end(),
                complete,
                state == State.HELD ? Math.max(0, deadlineMs - timeline.nowMs()) : null,
                cause);
    }
}
