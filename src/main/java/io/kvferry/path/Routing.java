package io.kvferry.path;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.function.Predicate;

/** Which pairs of lanes a packed flow uses at first, and in which order it tries the others. Lanes are numbered. */
record Routing(List<Pair> first, List<Pair> spares) {
    record Pair(int local, int remote) {
        boolean sharesAnEndWith(Pair other) {
            return local == other.local || remote == other.remote;
        }
    }

    /** One node's lanes: those near its pool come first, and the rest are for when those fail. */
    record Side(int near, int all) {}

    /**
     * Two nodes always pair off in the same way, one to one, so that a frozen peer ties up only one connection's slots
     * in any lane.
     *
     * @param shift where the pairing starts, which spreads peers with few lanes over a node with many
     * @param turn which pair comes first, so that small flows take them in turn
     */
    static List<Pair> usual(Side local, Side remote, int shift, int turn) {
        int count = Math.min(local.near(), remote.near());
        List<Pair> pairs = new ArrayList<>();
        for (int i = 0; i < count; i++) {
            int lane = shift + Math.floorMod(turn + i, count);
            pairs.add(new Pair(lane % local.near(), lane % remote.near()));
        }
        return pairs;
    }

    /** A failure does not say which end is at fault, so the best spare differs from the usual pairs at both. */
    static Routing around(List<Pair> usual, Side local, Side remote, Predicate<Pair> isSuspect) {
        List<Pair> others = new ArrayList<>();
        for (int from = 0; from < local.all(); from++) {
            for (int to = 0; to < remote.all(); to++) {
                others.add(new Pair(from, to));
            }
        }
        others.removeAll(usual);
        others.sort(Comparator.comparing(pair -> usual.stream().anyMatch(pair::sharesAnEndWith)));
        List<Pair> ranked = new ArrayList<>(usual);
        ranked.addAll(others);
        // Suspicions change under this thread, so each is looked at once.
        List<Pair> suspects = ranked.stream().filter(isSuspect).toList();
        ranked.removeAll(suspects);
        int count = (int) Math.max(1, ranked.stream().filter(usual::contains).count());
        ranked.addAll(suspects);
        return new Routing(ranked.subList(0, count), ranked.subList(count, ranked.size()));
    }
}
