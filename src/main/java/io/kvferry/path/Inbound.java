package io.kvferry.path;

import io.kvferry.layout.Plan;
import io.kvferry.memory.Staging;
import io.kvferry.pool.Code;
import io.kvferry.pool.Problem;
import java.util.BitSet;

/** The target's end of a packed transfer. Chunks come on any lane, in any order. */
final class Inbound {
    private final PackedFlow flow;
    private final Runnable askSource;
    private final BitSet seenSequences = new BitSet();

    Inbound(PackedFlow flow, Runnable askSource) {
        this.flow = flow;
        this.askSource = askSource;
    }

    void askAgain() {
        askSource.run();
    }

    void unpack(Slot slot, int messageBytes, Staging staging) {
        Plan plan = flow.plan();
        long firstTile = slot.firstTile();
        int sequence = slot.sequence();
        Plan.Chunk chunk =
                0 <= sequence && sequence <= firstTile && firstTile < plan.tiles() ? plan.chunkAt(firstTile) : null;
        if (chunk == null || messageBytes != Slot.HEADER_BYTES + chunk.sizeBytes()) {
            flow.fail(new Problem(Code.FABRIC_FAILED, "the source sent a chunk that is not in the plan"));
        } else if (isFirstSighting(sequence)) {
            flow.copy(chunk, staging, slot.payloadOffsetBytes());
        }
    }

    /** A chunk that was counted twice would stand in for a missing one. */
    private synchronized boolean isFirstSighting(int sequence) {
        boolean seen = seenSequences.get(sequence);
        seenSequences.set(sequence);
        return !seen;
    }
}
