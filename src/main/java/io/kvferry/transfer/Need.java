package io.kvferry.transfer;

import io.kvferry.layout.BlockTable;
import io.kvferry.layout.Coverage;
import io.kvferry.layout.GroupLayout;
import io.kvferry.layout.LayoutException;
import io.kvferry.layout.Shard;
import io.kvferry.layout.TokenRange;
import io.kvferry.peer.Message.Holding;
import io.kvferry.peer.Message.Initiators;
import io.kvferry.peer.Message.Reader;
import io.kvferry.pool.Code;
import io.kvferry.pool.Group;
import io.kvferry.pool.Problem;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.TreeSet;

/**
 * One group of a pull, and the checks that its offers can fill it: first their cells, and then, each time that one of
 * them grows, their tokens.
 *
 * @param initiators the endpoints that its sources were told would read
 */
record Need(String name, Group group, BlockTable blocks, Optional<Initiators> initiators) {
    /** Gives each wanted cell to exactly one source. */
    List<Strand> divide(List<Leg> legs, Reader reader) {
        if (legs.stream().noneMatch(leg -> leg.tidings().has(name))) {
            TreeSet<String> offered = new TreeSet<>();
            legs.forEach(leg -> offered.addAll(leg.tidings().pool().groups().keySet()));
            throw new Problem(
                    Code.LAYOUT_MISMATCH, "this pool has a group %s, and the sources only %s".formatted(name, offered));
        }
        List<Leg> holders = holdersAmong(legs);
        require(!holders.isEmpty(), "no source offers any blocks");
        GroupLayout own = group.layout();
        return Problem.unlessFitting(Code.LAYOUT_MISMATCH, () -> {
            List<GroupLayout> theirs = holders.stream()
                    .map(leg -> LayoutException.at(
                            leg.name(), () -> own.requireFitsWith(leg.tidings().layoutOf(name))))
                    .toList();
            List<Strand> strands = new ArrayList<>();
            own.sections().forEach((section, layout) -> {
                List<Shard> held = theirs.stream()
                        .map(source -> source.section(section).shard())
                        .toList();
                List<List<Shard>> shares = LayoutException.at(
                        own.placeOf(section),
                        () -> Coverage.divide(layout.shard(), held, reader.index(), reader.count()));
                for (int i = 0; i < holders.size(); i++) {
                    if (!shares.get(i).isEmpty()) {
                        strands.add(holders.get(i).take(this, section, shares.get(i)));
                    }
                }
            });
            return strands;
        });
    }

    /** A source that has left the group out does not count, unless it was counted on before that was known. */
    private List<Leg> holdersAmong(List<Leg> legs) {
        return legs.stream()
                .filter(leg -> leg.tidings().has(name))
                .filter(leg -> !leg.tidings().leavesOut(name)
                        || leg.strands().stream().anyMatch(strand -> strand.need.name.equals(name)))
                .toList();
    }

    /** Returns the tokens that all of the offers give, as far as is known. Refuses what no growth can mend. */
    TokenRange rangeIn(List<Leg> legs) {
        List<Leg> holders = holdersAmong(legs);
        int first = blocks.capacity().first();
        int end = 0;
        for (Leg leg : holders) {
            Holding holding = leg.tidings().holdingOf(name);
            if (holding.blocks() > 0) {
                first = Math.max(first, firstTokenFrom(holding));
                end = Math.max(end, holding.tokens().end());
            }
        }
        for (Leg leg : holders) {
            check(leg.name(), leg.tidings().holdingOf(name), leg.tidings().isComplete(), end);
        }
        if (blocks.capacity().end() < end) {
            throw new Problem(
                    Code.INVALID_BLOCKS,
                    "too few blocks: the offers end at token %s, and %s blocks end at token %s"
                            .formatted(end, blocks.size(), blocks.capacity().end()));
        }
        return new TokenRange(first, Math.max(first, end));
    }

    /** With a window, a source that has smaller blocks may have dropped tokens that this node has room for. */
    int firstTokenFrom(Holding holding) {
        return Math.max(blocks.capacity().first(), holding.tokens().first());
    }

    private void check(String source, Holding holding, boolean isComplete, int furthestEnd) {
        TokenRange offered = holding.tokens();
        int first = blocks.capacity().first();
        int windowTokens = group.layout().windowTokens();
        if (holding.blocks() == 0) {
            require(!isComplete, "%s offers no blocks", source);
        } else if (group.layout().state()) {
            require(
                    isComplete ? holding.blocks() == blocks.size() : holding.blocks() <= blocks.size(),
                    "a state is copied whole, but %s offers %s blocks of it and this pull has %s",
                    source,
                    holding.blocks(),
                    blocks.size());
        } else {
            require(
                    !isComplete || offered.end() == furthestEnd,
                    "one offer ends at token %s and another at %s",
                    offered.end(),
                    furthestEnd);
            require(
                    (windowTokens > 0 || offered.first() <= first) && (!isComplete || first <= offered.end()),
                    "first_token is %s, but %s holds tokens %s to %s",
                    first,
                    source,
                    offered.first(),
                    offered.end());
            require(
                    !isComplete || offered.first() <= Math.max(first, offered.end() - windowTokens),
                    "the window is the last %s tokens, but %s holds only tokens %s to %s",
                    windowTokens,
                    source,
                    offered.first(),
                    offered.end());
        }
    }

    @SuppressWarnings("AnnotateFormatMethod") // Its annotations are not on the class path.
    private static void require(boolean fits, String complaint, Object... values) {
        if (!fits) {
            throw new Problem(Code.RANGE_MISMATCH, complaint.formatted(values));
        }
    }
}
