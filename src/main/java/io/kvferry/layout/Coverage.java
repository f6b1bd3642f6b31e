package io.kvferry.layout;

import java.util.ArrayList;
import java.util.BitSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Decides which source supplies which layers and heads, so that each wanted cell is read exactly once. */
public final class Coverage {
    private static final int MAX_NAMED = 8;

    private final List<Shard> sources;
    private final int rivalIndex;
    private final int rivals;
    private final List<List<Shard>> shares = new ArrayList<>();
    private final List<Shard> missing = new ArrayList<>();

    private Coverage(List<Shard> sources, int rivalIndex, int rivals) {
        this.sources = sources;
        this.rivalIndex = rivalIndex;
        this.rivals = rivals;
        sources.forEach(_ -> shares.add(new ArrayList<>()));
    }

    /** Returns each source's share, which may be empty. The target is one of so many readers of these sources. */
    public static List<List<Shard>> divide(Shard target, List<Shard> sources, int readerIndex, int readerCount) {
        int rivals = rivalsOf(target, sources, readerCount);
        Coverage coverage = new Coverage(sources, readerIndex % rivals, rivals);
        Map<List<Integer>, List<Integer>> layersByHolders = new LinkedHashMap<>();
        for (int layer : target.layerIds()) {
            List<Integer> holders = new ArrayList<>();
            for (int source = 0; source < sources.size(); source++) {
                if (sources.get(source).holdsLayer(layer)) {
                    holders.add(source);
                }
            }
            layersByHolders.computeIfAbsent(holders, _ -> new ArrayList<>()).add(layer);
        }
        layersByHolders.forEach((holders, layers) ->
                coverage.divideHeads(new Shard(layers, target.firstHead(), target.heads()), holders));
        if (!coverage.missing.isEmpty()) {
            throw new LayoutException("no source holds %s. This pool holds %s, and the sources hold %s"
                    .formatted(list(coverage.missing), target, sources.isEmpty() ? "none of it" : list(sources)));
        }
        return coverage.shares;
    }

    /** How many readers want the same cells, if all are as large as the target. Ranks that do are neighbours. */
    private static int rivalsOf(Shard target, List<Shard> sources, int readerCount) {
        BitSet layers = new BitSet();
        BitSet heads = new BitSet();
        for (Shard source : sources) {
            source.layerIds().forEach(layers::set);
            heads.set(source.firstHead(), source.endHead());
        }
        long offered = Math.max(1, (long) layers.cardinality() * heads.cardinality());
        return Math.clamp(readerCount * target.area() / offered, 1, readerCount);
    }

    /** All of these sources hold all of these layers. */
    private void divideHeads(Shard wanted, List<Integer> holders) {
        int[] cuts = IntStream.concat(
                        IntStream.of(wanted.firstHead(), wanted.endHead()),
                        holders.stream()
                                .map(sources::get)
                                .flatMapToInt(shard -> IntStream.of(shard.firstHead(), shard.endHead()))
                                .filter(wanted::holdsHead))
                .distinct()
                .sorted()
                .toArray();
        for (int i = 1; i < cuts.length; i++) {
            int head = cuts[i - 1];
            Shard piece = new Shard(wanted.layerIds(), head, cuts[i] - head);
            List<Integer> replicas = holders.stream()
                    .filter(source -> sources.get(source).holdsHead(head))
                    .toList();
            if (replicas.isEmpty()) {
                missing.add(piece);
            } else {
                spread(piece, replicas);
            }
        }
    }

    /**
     * The rivals' layers, laid end to end, are dealt to the replicas in equal runs. Every replica then serves as much
     * as any other, and each reader uses as few of them as that allows.
     */
    private void spread(Shard piece, List<Integer> replicas) {
        long layers = piece.layers();
        long start = rivalIndex * layers;
        for (int i = 0; i < replicas.size(); i++) {
            int first = (int) Math.clamp(i * layers * rivals / replicas.size() - start, 0, layers);
            int end = (int) Math.clamp((i + 1) * layers * rivals / replicas.size() - start, 0, layers);
            if (first < end) {
                shares.get(replicas.get(i))
                        .add(new Shard(piece.layerIds().subList(first, end), piece.firstHead(), piece.heads()));
            }
        }
    }

    private static String list(List<Shard> shards) {
        List<Shard> distinct = shards.stream().distinct().toList();
        String named = distinct.stream().limit(MAX_NAMED).map(Shard::toString).collect(Collectors.joining("; "));
        return distinct.size() > MAX_NAMED ? named + "; and %s more".formatted(distinct.size() - MAX_NAMED) : named;
    }
}
