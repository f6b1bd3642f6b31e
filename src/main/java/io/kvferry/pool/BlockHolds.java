package io.kvferry.pool;

import io.kvferry.layout.BlockTable;
import java.util.Arrays;

/** Who holds each block of a pool: nobody, any number of offers, or one pull. */
public final class BlockHolds {
    public enum Holder {
        OFFER(1),
        PULL(-1);

        private final int step;

        Holder(int step) {
            this.step = step;
        }
    }

    /** The number of offers, or -1 for a pull. */
    private int[] holds;

    BlockHolds(int blocks) {
        holds = new int[blocks];
    }

    void growTo(int blocks) {
        holds = Arrays.copyOf(holds, blocks);
    }

    /** Takes all of the blocks, or none. */
    public void take(BlockTable blocks, Holder holder) {
        for (int i = 0; i < blocks.size(); i++) {
            int held = holds[blocks.id(i)];
            if (held < 0 || (held > 0 && holder == Holder.PULL)) {
                throw new Problem(
                        Code.BLOCKS_IN_USE,
                        "block %s is held by %s".formatted(blocks.id(i), held < 0 ? "a running pull" : "an offer"));
            }
        }
        add(blocks, holder.step);
    }

    public void giveBack(BlockTable blocks, Holder holder) {
        add(blocks, -holder.step);
    }

    private void add(BlockTable blocks, int step) {
        for (int i = 0; i < blocks.size(); i++) {
            holds[blocks.id(i)] += step;
        }
    }
}
