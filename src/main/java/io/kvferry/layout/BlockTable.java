package io.kvferry.layout;

import java.util.Arrays;
import java.util.List;

/** The blocks that hold a request's tokens in one pool, in token order from {@code firstToken}. */
public final class BlockTable {
    private final int firstToken;
    private final int blockTokens;
    private final int[] ids;

    /** Refuses ids that repeat or are not in the pool, and a first token that does not start a block. */
    public BlockTable(Layout layout, int firstToken, List<Integer> ids) {
        this.firstToken = firstToken;
        this.blockTokens = layout.blockTokens();
        this.ids = ids.stream().mapToInt(Integer::intValue).toArray();
        LayoutException.requireRange("first_token", firstToken, 0, Integer.MAX_VALUE - (long) size() * blockTokens);
        if (firstToken % blockTokens != 0) {
            throw new LayoutException("first_token is %s, but must be a multiple of the block size, %s"
                    .formatted(firstToken, blockTokens));
        }
        int[] sorted = this.ids.clone();
        Arrays.sort(sorted);
        for (int i = 0; i < sorted.length; i++) {
            LayoutException.requireRange("a block id", sorted[i], 0, layout.blocks() - 1);
            if (i > 0 && sorted[i] == sorted[i - 1]) {
                throw new LayoutException("block %s is listed twice".formatted(sorted[i]));
            }
        }
    }

    public int size() {
        return ids.length;
    }

    public int id(int index) {
        return ids[index];
    }

    public List<Integer> ids() {
        return Arrays.stream(ids).boxed().toList();
    }

    /** The tokens that these blocks have room for. */
    public TokenRange capacity() {
        return new TokenRange(firstToken, firstToken + ids.length * blockTokens);
    }

    /** Whether this table is {@code earlier} with none or more blocks added at its end. */
    public boolean continues(BlockTable earlier) {
        return size() >= earlier.size() && Arrays.equals(ids, 0, earlier.size(), earlier.ids, 0, earlier.size());
    }

    long offsetBytesOf(int token, View view) {
        int position = token - firstToken;
        return ids[position / blockTokens] * view.blockStrideBytes() + position % blockTokens * view.tokenStrideBytes();
    }
}
