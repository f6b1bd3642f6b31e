package io.kvferry.layout;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;

/** A dense pool on the heap, addressed one cell at a time: the oracle that transfers are compared with. */
public final class DensePool {
    public final Format format;
    public final Shard shard;
    public final int blocks;
    public final int blockTokens;
    public final String order;
    public final byte[] bytes;

    public DensePool(Format format, Shard shard, int blocks, int blockTokens, String order, Random noise) {
        this.format = format;
        this.shard = shard;
        this.blocks = blocks;
        this.blockTokens = blockTokens;
        this.order = order;
        bytes = new byte[shard.layers() * blocks * format.parts() * shard.heads() * blockTokens * format.cellBytes()];
        noise.nextBytes(bytes);
    }

    public static DensePool random(Format format, Shard shard, int tokens, Random random) {
        List<String> axes = new ArrayList<>(List.of("L", "B", "K", "H", "N"));
        Collections.shuffle(axes, random);
        int blockTokens = random.nextInt(1, 9);
        int blocks = Math.ceilDiv(tokens, blockTokens) + 2;
        return new DensePool(format, shard, blocks, blockTokens, String.join("", axes), random);
    }

    public Layout layout() {
        return Layout.dense(format, shard, blocks, blockTokens, order);
    }

    /** Enough blocks for the tokens, and sometimes adjacent ones. */
    public List<Integer> someBlocks(int tokens, Random random) {
        List<Integer> ids = new ArrayList<>(IntStream.range(0, blocks).boxed().toList());
        if (random.nextBoolean()) {
            Collections.shuffle(ids, random);
        }
        return ids.subList(0, Math.ceilDiv(tokens, blockTokens));
    }

    /** Copies what both shards hold. The source's blocks start at token 0, and this pool's at the range's first. */
    public void takeFrom(DensePool source, List<Integer> sourceBlocks, List<Integer> ownBlocks, TokenRange tokens) {
        Shard shared = shard.intersect(source.shard).orElse(null);
        for (int token = tokens.first(); shared != null && token < tokens.end(); token++) {
            for (int layer = shared.firstLayer(); layer < shared.endLayer(); layer++) {
                for (int head = shared.firstHead(); head < shared.endHead(); head++) {
                    for (int part = 0; part < format.parts(); part++) {
                        System.arraycopy(
                                source.bytes,
                                source.offsetOf(layer, part, head, sourceBlocks, token),
                                bytes,
                                offsetOf(layer, part, head, ownBlocks, token - tokens.first()),
                                format.cellBytes());
                    }
                }
            }
        }
    }

    private int offsetOf(int layer, int part, int head, List<Integer> ids, int position) {
        int index = 0;
        for (int i = 0; i < order.length(); i++) {
            index = switch (order.charAt(i)) {
                case 'L' -> index * shard.layers() + layer - shard.firstLayer();
                case 'B' -> index * blocks + ids.get(position / blockTokens);
                case 'K' -> index * format.parts() + part;
                case 'H' -> index * shard.heads() + head - shard.firstHead();
                default -> index * blockTokens + position % blockTokens;
            };
        }
        return index * format.cellBytes();
    }
}
