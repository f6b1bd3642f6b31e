package io.kvferry.path;

import io.kvferry.layout.BlockTable;
import io.kvferry.layout.Plan;
import io.kvferry.layout.Side;
import io.kvferry.memory.Copier;
import io.kvferry.memory.Staging;
import io.kvferry.pool.Group;

/** What one end moves: a plan, over these blocks of this group. */
public record Cargo(Plan plan, Group group, BlockTable blocks) {
    Doorway doorway(Side side, Flow.Listener listener) {
        return new Doorway(group, side, plan.sizeBytes(), listener);
    }

    /** Returns the chunk's size. The caller has retained the group. */
    long copy(Plan.Chunk chunk, Side side, Copier.Direction direction, Staging staging, long offsetBytes) {
        group.copy(plan, chunk, side, blocks, direction, staging, offsetBytes);
        return chunk.sizeBytes();
    }
}
