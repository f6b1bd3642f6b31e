package io.kvferry.layout;

import java.util.List;
import java.util.Random;

/** A dense pool on the heap, addressed one cell at a time: what a transfer between like pools should leave. */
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

    /** The two have the same shard. The source's blocks start at token 0, and this pool's at the range's first. */
    public void takeFrom(DensePool source, List<Integer> sourceBlocks, List<Integer> ownBlocks, TokenRange tokens) {
        for (int token = tokens.first(); token < tokens.end(); token++) {
            for (int layer = 0; layer < shard.layers(); layer++) {
                for (int head = 0; head < shard.heads(); head++) {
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
                case 'L' -> index * shard.layers() + layer;
                case 'B' -> index * blocks + ids.get(position / blockTokens);
                case 'K' -> index * format.parts() + part;
                case 'H' -> index * shard.heads() + head;
                default -> index * blockTokens + position % blockTokens;
            };
        }
        return index * format.cellBytes();
    }
}
