package io.kvferry.transfer;

import static java.util.Objects.requireNonNullElse;

import io.kvferry.layout.BlockTable;
import io.kvferry.layout.Readiness;
import io.kvferry.layout.TokenRange;
import io.kvferry.pool.Code;
import io.kvferry.pool.Group;
import io.kvferry.pool.Pool;
import io.kvferry.pool.Problem;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Objects;

/** What an offer has so far, and the rules by which that grows. Nothing that a pull may have taken is ever taken back. */
record Stock(Map<String, Lot> lots, Readiness ready, boolean complete) {
    /**
     * One group's blocks.
     *
     * @param certainEnd the least that the range can end at: {@code end} may only be the blocks' room
     */
    record Lot(BlockTable blocks, int end, int certainEnd) {
        int first() {
            return blocks.capacity().first();
        }

        TokenRange certainTokens() {
            return new TokenRange(first(), certainEnd);
        }
    }

    static Stock of(Pool pool, OfferSpec.Growth start) {
        BlockSpec.resolveAll(start.groups(), pool);
        Map<String, Lot> lots = new LinkedHashMap<>();
        pool.groups().forEach((name, group) -> lots.put(name, new Lot(group.blockTable(0), 0, 0)));
        return new Stock(lots, Readiness.NOTHING, false).grown(pool, start);
    }

    /** Repeating a growth changes nothing, even the one that completed the offer. */
    Stock grown(Pool pool, OfferSpec.Growth growth) {
        Map<String, BlockSpec> specs = BlockSpec.resolve(growth.groups(), pool);
        Stock next = new Stock(new LinkedHashMap<>(lots), readyAfter(growth), complete || growth.complete());
        next.lots.replaceAll((name, old) -> pool.within(name, () -> {
            Group group = pool.group(name);
            BlockSpec spec = specs.getOrDefault(name, BlockSpec.NOTHING);
            BlockTable blocks = blocksAfter(old, group, spec);
            boolean takesCommonEnd = !group.layout().state() && (blocks.size() > 0 || lots.size() == 1);
            Integer statedEnd = spec.tokens() == null && takesCommonEnd ? growth.tokens() : spec.tokens();
            int end = requireNonNullElse(
                    statedEnd,
                    spec.blocks() == null && blocks.size() > 0
                            ? old.end()
                            : blocks.capacity().end());
            requireGrowable(old, group, blocks.size() > old.blocks().size() || end != old.end());
            return next.lotOf(
                    old, blocks, end, statedEnd != null || group.layout().state());
        }));
        if (next.complete && next.blockCount() == 0) {
            throw new Problem(Code.INVALID_BLOCKS, "blocks is empty: an offer needs at least one");
        }
        next.requireHeld(pool, growth);
        return next;
    }

    private Readiness readyAfter(OfferSpec.Growth growth) {
        return growth.readyLayers() == null && growth.readyTokens() == null && !growth.complete()
                ? ready
                : ready.with(new Readiness.Mark(
                        requireNonNullElse(growth.readyLayers(), Readiness.ALL),
                        requireNonNullElse(growth.readyTokens(), Readiness.ALL)));
    }

    private static BlockTable blocksAfter(Lot old, Group group, BlockSpec spec) {
        int first = requireNonNullElse(spec.firstToken(), old.first());
        if (spec.blocks() == null && first == old.first()) {
            return old.blocks();
        }
        BlockTable blocks = group.blockTable(first, requireNonNullElse(spec.blocks(), new int[0]));
        if (old.blocks().size() > 0 && (first != old.first() || !blocks.continues(old.blocks()))) {
            throw new Problem(
                    Code.INVALID_BLOCKS,
                    "blocks must start with the %s already offered, from token %s"
                            .formatted(old.blocks().size(), old.first()));
        }
        return blocks;
    }

    private void requireGrowable(Lot old, Group group, boolean changes) {
        if (changes && complete) {
            throw new Problem(Code.OFFER_CLOSED, "the offer is complete, and cannot grow");
        }
        boolean hasFinishedLayers = ready.tokensOf(0) == Readiness.ALL;
        if (changes
                && hasFinishedLayers
                && old.blocks().size() > 0
                && !group.layout().state()) {
            throw new Problem(
                    Code.OFFER_CLOSED,
                    "the range cannot change: ready_layers came without ready_tokens, so some layers have all of it");
        }
    }

    private Lot lotOf(Lot old, BlockTable blocks, int end, boolean isStated) {
        TokenRange room = blocks.capacity();
        if (end > room.end()) {
            throw new Problem(
                    Code.INVALID_BLOCKS,
                    "too few blocks: tokens is %s, and %s blocks end at token %s"
                            .formatted(end, blocks.size(), room.end()));
        }
        int least = old.blocks().size() > 0 ? old.certainEnd() : room.first();
        Problem.requireRange(
                "tokens", end, Math.max(least, complete && blocks.size() > 0 ? room.first() + 1 : 0), room.end());
        return new Lot(blocks, end, isStated ? end : Math.clamp(ready.tokensOf(0), least, end));
    }

    /** A mark beyond the offer is a mistake, and would make whatever came later ready too soon. */
    private void requireHeld(Pool pool, OfferSpec.Growth growth) {
        if (growth.readyLayers() instanceof Integer layers) {
            Problem.requireRange("ready_layers", layers, 0, pool.declared().modelLayers());
        }
        if (growth.readyTokens() instanceof Integer tokens) {
            int end = lots.values().stream().mapToInt(Lot::end).max().orElse(0);
            Problem.requireRange("ready_tokens", tokens, 0, end);
        }
    }

    Lot lot(String group) {
        return Objects.requireNonNull(lots.get(group));
    }

    int blockCount() {
        return lots.values().stream().mapToInt(lot -> lot.blocks().size()).sum();
    }

    Map<String, BlockTable> blocks() {
        Map<String, BlockTable> tables = new LinkedHashMap<>();
        lots.forEach((name, lot) -> tables.put(name, lot.blocks()));
        return tables;
    }
}
