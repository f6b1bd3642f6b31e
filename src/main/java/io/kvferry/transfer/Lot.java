package io.kvferry.transfer;

import static java.util.Objects.requireNonNullElse;

import io.kvferry.layout.BlockTable;
import io.kvferry.layout.Readiness;
import io.kvferry.layout.TokenRange;
import io.kvferry.pool.Code;
import io.kvferry.pool.Group;
import io.kvferry.pool.Problem;
import org.jspecify.annotations.Nullable;

/**
 * What an offer has in one group, and the rules by which that grows. Nothing that a pull may have taken is taken back.
 *
 * @param certainEnd the least that the range can end at: {@code end} may only be the blocks' room
 * @param hasOwnEnd whether {@code end} was given for this group, so that the offer's does not replace it
 */
record Lot(BlockTable blocks, int end, int certainEnd, boolean hasOwnEnd, Readiness ready) {
    static Lot emptyIn(Group group) {
        return new Lot(group.blockTable(0), 0, 0, false, Readiness.NOTHING);
    }

    int first() {
        return blocks.capacity().first();
    }

    TokenRange certainTokens() {
        return new TokenRange(first(), certainEnd);
    }

    boolean isEmpty() {
        return blocks.size() == 0;
    }

    /** A longer list outgrows its end, and is taken to be full until another is given. */
    Lot withBlocks(Group group, BlockSpec spec) {
        int first = requireNonNullElse(spec.firstToken(), first());
        if (spec.blocks() == null && first == first()) {
            return this;
        }
        BlockTable more = group.blockTable(first, requireNonNullElse(spec.blocks(), new int[0]));
        if (!isEmpty() && (first != first() || !more.continues(blocks))) {
            throw new Problem(
                    Code.INVALID_BLOCKS,
                    "blocks must start with the %s already offered, from token %s".formatted(blocks.size(), first()));
        }
        if (!isEmpty() && more.size() == blocks.size()) {
            return this;
        }
        int roomEnd = more.capacity().end();
        return new Lot(more, roomEnd, group.layout().state() ? roomEnd : isEmpty() ? first : certainEnd, false, ready);
    }

    Lot endingAt(@Nullable Integer ownEnd, @Nullable Integer offersEnd) {
        if (!((ownEnd != null || hasOwnEnd ? ownEnd : offersEnd) instanceof Integer stated)) {
            return this;
        }
        int roomEnd = blocks.capacity().end();
        if (stated > roomEnd) {
            throw new Problem(
                    Code.INVALID_BLOCKS,
                    "too few blocks: tokens is %s, and %s blocks end at token %s"
                            .formatted(stated, blocks.size(), roomEnd));
        }
        Problem.requireRange("tokens", stated, certainEnd, roomEnd);
        return new Lot(blocks, stated, stated, ownEnd != null && !isEmpty(), ready);
    }

    /** A mark speaks only of what is here now, so that blocks which come later are not ready by it. */
    Lot marked(Readiness.Mark mark) {
        if (isEmpty()) {
            return this;
        }
        int tokens = mark.tokens() == Readiness.ALL ? Readiness.ALL : Math.min(mark.tokens(), end);
        Readiness more = ready.with(new Readiness.Mark(mark.layers(), tokens));
        Problem.requireRange(
                "the number of marks that no other includes", more.marks().size(), 0, Limits.MAX_MARKS);
        return new Lot(blocks, end, Math.clamp(more.tokensOf(0), certainEnd, end), hasOwnEnd, more);
    }

    boolean hasFinishedLayers() {
        return ready.tokensOf(0) == Readiness.ALL;
    }

    boolean hasSameRangeAs(Lot other) {
        return blocks.size() == other.blocks.size() && end == other.end;
    }
}
