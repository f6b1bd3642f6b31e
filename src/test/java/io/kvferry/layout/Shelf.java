package io.kvferry.layout;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.function.Function;
import java.util.stream.IntStream;

/**
 * One rank's memory for one group, and a request's blocks in it. It is the oracle: each cell's right value follows
 * from the cell's name alone, and is written one cell at a time over noise.
 */
public final class Shelf {
    /** What all ranks agree on. */
    public record Kind(String name, List<Integer> layerIds, boolean isState, int windowTokens, List<Format> sections) {
        boolean hasOpaquePages() {
            return sections.stream().anyMatch(format -> !format.pageFormat().isEmpty());
        }
    }

    /** The layers below {@code layers} hold the tokens below {@code tokens}, and the others those below {@code older}. */
    public record Moment(int older, int layers, int tokens, boolean areLayersFinished, boolean isComplete) {
        public static Moment completeAt(int tokens) {
            return new Moment(tokens, Integer.MAX_VALUE, tokens, true, true);
        }
    }

    public final Kind kind;
    public final int blockTokens;
    public final int firstToken;
    public final int endToken;
    public final List<Integer> ids;
    public final Map<String, Cells> sections = new LinkedHashMap<>();
    public final byte[] bytes;

    Shelf(Kind kind, Function<Format, Shard> shardOf, int blockTokens, int fromToken, int endToken, Random random) {
        this.kind = kind;
        this.blockTokens = blockTokens;
        this.endToken = endToken;
        firstToken = fromToken / blockTokens * blockTokens;
        int used = Math.ceilDiv(endToken - firstToken, blockTokens);
        int spread = random.nextInt(4) == 0 ? 2 : 1;
        int blocks = used * spread + 2;
        List<Integer> all = new ArrayList<>(IntStream.range(0, blocks)
                .filter(id -> id % spread == 0)
                .boxed()
                .toList());
        if (random.nextBoolean()) {
            Collections.shuffle(all, random);
        }
        ids = all.subList(0, used);
        int sizeBytes = 0;
        for (Format format : kind.sections()) {
            Cells cells = new Cells(format, shardOf.apply(format), blocks, blockTokens, sizeBytes, random);
            sections.put(format.dtype(), cells);
            sizeBytes = cells.endBytes;
        }
        bytes = new byte[sizeBytes];
        random.nextBytes(bytes);
    }

    /** Writes the cells from this token on that are final at that moment, and returns their bytes. */
    public long fill(int fromToken, Moment moment) {
        long filledBytes = 0;
        for (Cells cells : sections.values()) {
            for (int layer : cells.shard.layerIds()) {
                for (int token = Math.max(fromToken, firstToken); token < endToken; token++) {
                    if (isFinal(cells, layer, token, moment)) {
                        filledBytes += write(cells, layer, token);
                    }
                }
            }
        }
        return filledBytes;
    }

    /** An opaque page stands at its first token. */
    private boolean isFinal(Cells cells, int layer, int token, Moment moment) {
        if (kind.isState()) {
            return moment.isComplete();
        }
        int tokensPerCell = blockTokens / cells.cellsPerBlock();
        boolean isNew = layer < moment.layers();
        return token % tokensPerCell == 0
                && ((isNew && moment.areLayersFinished())
                        || token + tokensPerCell <= (isNew ? moment.tokens() : moment.older()));
    }

    private int write(Cells cells, int layer, int token) {
        byte[] value = new byte[cells.format.cellBytes()];
        int block = ids.get((token - firstToken) / blockTokens);
        for (int part = 0; part < cells.format.parts(); part++) {
            for (int head = cells.shard.firstHead(); head < cells.shard.endHead(); head++) {
                String name = List.of(kind.name(), cells.format.dtype(), layer, part, head, token)
                        .toString();
                new SplittableRandom(name.hashCode()).nextBytes(value);
                int offset = cells.offsetOf(layer, part, head, block, token % blockTokens);
                System.arraycopy(value, 0, bytes, offset, value.length);
            }
        }
        return value.length * cells.format.parts() * cells.shard.heads();
    }

    /** The blocks that hold any token below this one. A state has all of its blocks from the start. */
    public List<Integer> idsUpTo(int token) {
        return kind.isState() ? ids : ids.subList(0, Math.max(0, Math.ceilDiv(token - firstToken, blockTokens)));
    }

    GroupLayout toLayout() {
        Map<String, Layout> layouts = new LinkedHashMap<>();
        sections.forEach((name, cells) -> layouts.put(name, cells.toLayout()));
        return new GroupLayout(kind.isState(), kind.windowTokens(), layouts).fittedTo(List.of((long) bytes.length));
    }

    BlockTable table() {
        return new BlockTable(
                toLayout(), firstToken, ids.stream().mapToInt(id -> id).toArray());
    }

    /** A group of a pool's body. */
    public Map<String, Object> toJson() {
        Map<String, Object> described = new LinkedHashMap<>();
        sections.forEach((name, cells) -> described.put(name, cells.toJson()));
        Map<String, Object> group = new HashMap<>(Map.of(
                "blocks", sections.values().iterator().next().blocks, "state", kind.isState(), "sections", described));
        group.put("window_tokens", kind.windowTokens() == 0 ? null : kind.windowTokens());
        return group;
    }
}
