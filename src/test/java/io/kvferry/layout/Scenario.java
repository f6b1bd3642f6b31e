package io.kvferry.layout;

import io.kvferry.layout.Shelf.Kind;
import io.kvferry.layout.Shelf.Moment;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.Function;
import java.util.stream.IntStream;

/**
 * A random hybrid model and one request: all ranks of a prefill engine, one rank of a decode engine with other
 * parallelism, and the moments at which the prefill gets further.
 */
public final class Scenario {
    public static final int LAYERS = 6;

    /** By group. */
    public final List<Map<String, Shelf>> sources = new ArrayList<>();

    public final Map<String, Shelf> target;
    public final int readerCount;
    public final int readerIndex;
    /** The last is complete. */
    public final List<Moment> moments = new ArrayList<>();

    /** With none, the pull comes before its offers. */
    public final int momentsBeforePull;

    private final Random random;
    private final int minCellBytes;
    private final int tokens;
    private final List<Kind> kinds = new ArrayList<>();
    /** For the groups where all prefill ranks must have the same. */
    private final Map<Kind, Integer> commonBlockTokens = new HashMap<>();

    public Scenario(long seed, int minCellBytes) {
        random = new Random(seed * 0x9E3779B97F4A7C15L);
        this.minCellBytes = minCellBytes;
        tokens = random.nextInt(1, minCellBytes > 1000 ? 14 : 50);
        chooseKinds();
        int tensorRanks = random.nextInt(1, 6);
        int cut = random.nextInt(LAYERS);
        for (int rank = 0; rank < tensorRanks; rank++) {
            sources.add(rankOf(0, cut, rank, tensorRanks, true));
            sources.add(rankOf(cut, LAYERS, rank, tensorRanks, true));
        }
        sources.removeIf(Map::isEmpty);
        Collections.shuffle(sources, random);
        readerCount = random.nextInt(1, 6);
        readerIndex = random.nextInt(readerCount);
        int firstLayer = random.nextBoolean() ? 0 : random.nextInt(LAYERS);
        int endLayer = random.nextBoolean() ? LAYERS : random.nextInt(firstLayer, LAYERS) + 1;
        target = rankOf(firstLayer, endLayer, readerIndex, readerCount, false);
        if (random.nextBoolean()) {
            chooseMoments();
        }
        moments.add(Moment.completeAt(tokens));
        momentsBeforePull = random.nextBoolean() ? 0 : random.nextInt(moments.size());
    }

    private void chooseKinds() {
        List<String> names = List.of("full", "window", "mamba").subList(0, random.nextInt(1, 4));
        Map<String, List<Integer>> layers = new LinkedHashMap<>();
        IntStream.range(0, LAYERS)
                .forEach(id -> layers.computeIfAbsent(names.get(random.nextInt(names.size())), _ -> new ArrayList<>())
                        .add(id));
        if (random.nextInt(3) == 0) {
            layers.put("aux", List.of(LAYERS - 1));
        }
        layers.forEach((name, ids) -> {
            boolean isState = name.equals("mamba") || name.equals("aux");
            List<Format> sections = IntStream.range(0, random.nextInt(1, 4))
                    .mapToObj(index -> formatOf("section" + index, !isState && random.nextInt(5) == 0))
                    .toList();
            kinds.add(new Kind(name, ids, isState, name.equals("window") ? random.nextInt(1, 20) : 0, sections));
            commonBlockTokens.put(kinds.getLast(), isState ? 1 : random.nextInt(1, 9));
        });
    }

    /** One head and one part is MLA. */
    private Format formatOf(String section, boolean isOpaque) {
        int cellBytes = minCellBytes + random.nextInt(1 << random.nextInt(1, 10));
        return new Format(
                "m", LAYERS, random.nextInt(1, 6), random.nextInt(1, 3), section, cellBytes, isOpaque ? "tiled" : "");
    }

    private Map<String, Shelf> rankOf(int firstLayer, int endLayer, int rank, int ranks, boolean isSource) {
        Map<String, Shelf> shelves = new LinkedHashMap<>();
        for (Kind kind : kinds) {
            List<Integer> ids = kind.layerIds().stream()
                    .filter(id -> firstLayer <= id && id < endLayer)
                    .toList();
            // With more ranks than heads, each has one, and neighbours have the same.
            Function<Format, Shard> shardOf = format -> {
                int first = rank * format.kvHeads() / ranks;
                return new Shard(ids, first, Math.max(1, (rank + 1) * format.kvHeads() / ranks - first));
            };
            boolean isFixed = kind.isState() || kind.hasOpaquePages() || (isSource && kind.windowTokens() > 0);
            int blockTokens = isFixed ? commonBlockTokens.get(kind) : random.nextInt(1, 9);
            int end = kind.isState() ? 1 + tokens % 2 : tokens;
            int windowStart = kind.windowTokens() > 0 ? Math.max(0, end - kind.windowTokens()) : 0;
            int cached = isSource || kind.isState() || random.nextBoolean() ? 0 : random.nextInt(end);
            if (!ids.isEmpty()) {
                shelves.put(
                        kind.name(), new Shelf(kind, shardOf, blockTokens, Math.max(windowStart, cached), end, random));
            }
        }
        return shelves;
    }

    /** Chunks of tokens, some of them layer by layer. */
    private void chooseMoments() {
        moments.add(new Moment(0, 0, 0, false, false));
        for (int older = 0; older < tokens; older = moments.getLast().tokens()) {
            int end = random.nextInt(3) == 0 ? tokens : random.nextInt(older, tokens) + 1;
            boolean areFinished = end == tokens && random.nextBoolean();
            for (int layers = 0; layers < LAYERS; ) {
                layers = Math.min(LAYERS, layers + random.nextInt(1, 2 * LAYERS));
                moments.add(new Moment(older, layers, end, areFinished, false));
            }
        }
    }

    /** The first token that both ends have room for. Within the window, that is as early as it needs to be. */
    public int firstMovedToken(String group) {
        return sources.stream()
                .filter(source -> source.containsKey(group))
                .mapToInt(source -> source.get(group).firstToken)
                .reduce(target.get(group).firstToken, Math::max);
    }

    /** Makes the target what it should be once a pull has caught up with the moment. Returns the bytes moved by then. */
    public long expect(Moment moment) {
        return target.entrySet().stream()
                .mapToLong(group -> group.getValue().fill(firstMovedToken(group.getKey()), moment))
                .sum();
    }
}
