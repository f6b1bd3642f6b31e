package io.kvferry.path;

import io.kvferry.layout.Plan;
import io.kvferry.memory.Staging;
import java.lang.foreign.MemorySegment;
import java.util.UUID;
import org.jspecify.annotations.Nullable;

/** The source's end of a packed transfer. Lanes take chunks as they have room, so a slow lane holds up no other. */
final class Outbound {
    private final PackedFlow flow;
    private final UUID ticket;
    private long nextTile;
    private int nextSequence;

    Outbound(PackedFlow flow, UUID ticket) {
        this.flow = flow;
        this.ticket = ticket;
    }

    PackedFlow flow() {
        return flow;
    }

    /** Gathers the next chunk into the slot and returns its message, or null when there is no more to send. */
    @Nullable
    MemorySegment pack(Slot slot, Staging staging) {
        Plan.Chunk chunk;
        int sequence;
        synchronized (this) {
            if (nextTile == flow.plan().tiles() || flow.isOver()) {
                return null;
            }
            chunk = flow.plan().chunkAt(nextTile);
            nextTile = chunk.endTile();
            sequence = nextSequence++;
        }
        return flow.copy(chunk, staging, slot.payloadOffsetBytes())
                ? slot.seal(ticket, sequence, chunk.firstTile(), chunk.sizeBytes())
                : null;
    }
}
