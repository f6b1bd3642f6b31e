package io.kvferry.transfer;

import static java.util.Objects.requireNonNullElse;

import io.kvferry.layout.BlockTable;
import io.kvferry.layout.Readiness;
import io.kvferry.pool.Code;
import io.kvferry.pool.Group;
import io.kvferry.pool.Pool;
import io.kvferry.pool.Problem;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * What an offer has so far, by group.
 *
 * @param lastEnd the offer's {@code tokens} as last given, for a group that gets its first blocks later
 */
record Stock(Map<String, Lot> lots, @Nullable Integer lastEnd, boolean complete) {
    private static final Readiness.Mark EVERYTHING = new Readiness.Mark(Readiness.ALL, Readiness.ALL);

    static Stock of(Pool pool, OfferSpec.Growth start) {
        BlockSpec.resolveAll(start.groups(), pool);
        Map<String, Lot> lots = new LinkedHashMap<>();
        pool.groups().forEach((name, group) -> lots.put(name, Lot.emptyIn(group)));
        return new Stock(lots, null, false).grown(pool, start);
    }

    /** Repeating a growth changes nothing, even the one that completed the offer. */
    Stock grown(Pool pool, OfferSpec.Growth growth) {
        if (growth.readyLayers() instanceof Integer layers) {
            Problem.requireRange("ready_layers", layers, 0, pool.declared().modelLayers());
        }
        Map<String, BlockSpec> specs = BlockSpec.resolve(growth.groups(), pool);
        Map<String, Lot> more = new LinkedHashMap<>(lots);
        more.replaceAll((name, old) -> pool.within(
                name, () -> grown(old, pool.group(name), specs.getOrDefault(name, BlockSpec.NOTHING), growth)));
        Stock next =
                new Stock(more, growth.tokens() == null ? lastEnd : growth.tokens(), complete || growth.complete());
        if (next.complete && next.blockCount() == 0) {
            throw new Problem(Code.INVALID_BLOCKS, "blocks is empty: an offer needs at least one");
        }
        if (growth.readyTokens() instanceof Integer tokens) {
            int end = more.values().stream().mapToInt(Lot::end).max().orElse(0);
            Problem.requireRange("ready_tokens", tokens, 0, end);
        }
        return next;
    }

    private Lot grown(Lot old, Group group, BlockSpec spec, OfferSpec.Growth growth) {
        boolean isState = group.layout().state();
        Lot listed = old.withBlocks(group, spec);
        Lot lot = listed.endingAt(spec.tokens(), isState ? null : offersEnd(old, listed, growth));
        if ((complete || old.hasFinishedLayers()) && !lot.hasSameRangeAs(old)) {
            throw new Problem(
                    Code.OFFER_CLOSED,
                    complete
                            ? "the offer is complete, and cannot grow"
                            : "the range cannot change: ready_layers came without ready_tokens, so some layers have all of it");
        }
        if (growth.complete()) {
            Problem.requireRange("tokens", lot.end(), lot.first() + (lot.isEmpty() ? 0L : 1L), Integer.MAX_VALUE);
            return lot.marked(EVERYTHING);
        }
        // Each chunk of tokens changes a state, so no mark makes one ready.
        return isState || (growth.readyLayers() == null && growth.readyTokens() == null)
                ? lot
                : lot.marked(new Readiness.Mark(
                        requireNonNullElse(growth.readyLayers(), Readiness.ALL),
                        requireNonNullElse(growth.readyTokens(), Readiness.ALL)));
    }

    /** One of several groups can be left empty, and then has the offer's end once it gets blocks. */
    private @Nullable Integer offersEnd(Lot old, Lot listed, OfferSpec.Growth growth) {
        if (lots.size() == 1 || !old.isEmpty()) {
            return growth.tokens();
        }
        return listed.isEmpty() ? null : growth.tokens() == null ? lastEnd : growth.tokens();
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
