package io.kvferry.layout;

import java.util.Arrays;
import java.util.BitSet;

/** The blocks that hold a request's tokens in one group, in token order from {@code firstToken}. */
public final class BlockTable {
    private final int firstBlock;
    private final int blockTokens;
    private final int[] ids;

    /** Refuses ids that repeat or are not in the group, and a first token that does not start a block. */
    public BlockTable(GroupLayout layout, int firstToken, int... ids) {
        this.blockTokens = layout.blockTokens();
        this.firstBlock = firstToken / blockTokens;
        this.ids = ids.clone();
        LayoutException.requireRange("first_token", firstToken, 0, Integer.MAX_VALUE - (long) size() * blockTokens);
        if (firstToken % blockTokens != 0) {
            throw new LayoutException("first_token is %s, but must be a multiple of the block size, %s"
                    .formatted(firstToken, blockTokens));
        }
        int lastId = layout.blocks() - 1;
        BitSet listed = new BitSet();
        for (int id : ids) {
            LayoutException.requireRange("a block id", id, 0, lastId);
            if (listed.get(id)) {
                throw new LayoutException("block %s is listed twice".formatted(id));
            }
            listed.set(id);
        }
    }

    public int size() {
        return ids.length;
    }

    public int id(int index) {
        return ids[index];
    }

    public int[] idsFrom(int index) {
        return Arrays.copyOfRange(ids, index, ids.length);
    }

    /** The tokens that these blocks have room for. */
    public TokenRange capacity() {
        return new TokenRange(firstBlock * blockTokens, (firstBlock + ids.length) * blockTokens);
    }

    /** Whether this table is {@code earlier} with none or more blocks added at its end. */
    public boolean continues(BlockTable earlier) {
        return size() >= earlier.size() && Arrays.equals(ids, 0, earlier.size(), earlier.ids, 0, earlier.size());
    }

    long offsetBytesOf(int token, int cellsPerBlock, View view) {
        // Pages of one token are the many, and a division would cost as much as their copy.
        int block = cellsPerBlock == 1 ? token : token / cellsPerBlock;
        return ids[block - firstBlock] * view.blockStrideBytes()
                + (token - block * cellsPerBlock) * view.tokenStrideBytes();
    }
}
