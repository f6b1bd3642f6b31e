package io.kvferry.path;

import io.kvferry.layout.Plan;
import io.kvferry.memory.Staging;
import io.kvferry.pool.Code;
import io.kvferry.pool.Problem;
import java.lang.foreign.MemorySegment;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.UUID;
import org.jspecify.annotations.Nullable;

/**
 * The source's end of a packed transfer. Lanes take chunks as they have room, so a slow lane holds up no other. A route
 * that fails gives its chunks back; the target drops any that then arrive twice.
 */
final class Outbound {
    /** From one of this node's lanes to one of the target's. */
    record Route(Lane lane, String address, Suspicion suspicion) {}

    /** A chunk, and its place among the flow's chunks. */
    record Piece(Plan.Chunk chunk, int sequence) {}

    record Packed(Piece piece, MemorySegment message) {}

    private final PackedFlow flow;
    private final UUID ticket;
    private final List<Route> routes;
    /** Taken one at a time, once no route is left. */
    private final Deque<Route> spares;

    private final Runnable onRouteLost;
    private final Deque<Piece> givenBack = new ArrayDeque<>();
    private long nextTile;
    private int nextSequence;

    Outbound(PackedFlow flow, UUID ticket, List<Route> routes, List<Route> spares, Runnable onRouteLost) {
        this.flow = flow;
        this.ticket = ticket;
        this.routes = new ArrayList<>(routes);
        this.spares = new ArrayDeque<>(spares);
        this.onRouteLost = onRouteLost;
    }

    PackedFlow flow() {
        return flow;
    }

    /** Wakes no more lanes than there are chunks. */
    synchronized void start() {
        long chunks = Math.ceilDiv(flow.plan().sizeBytes(), Slot.PAYLOAD_BYTES);
        routes.stream().limit(chunks).forEach(route -> route.lane().send(this, route));
    }

    /** Gathers the next chunk into the slot, or returns null when there is no more to send on this route. */
    @Nullable
    Packed pack(Route route, Slot slot, Staging staging) {
        if (!(nextPiece(route) instanceof Piece piece)
                || !flow.copy(piece.chunk(), staging, slot.payloadOffsetBytes())) {
            return null;
        }
        Plan.Chunk chunk = piece.chunk();
        return new Packed(piece, slot.seal(ticket, piece.sequence(), chunk.firstTile(), chunk.sizeBytes()));
    }

    private synchronized @Nullable Piece nextPiece(Route route) {
        if (flow.isOver() || !routes.contains(route)) {
            return null;
        }
        if (!givenBack.isEmpty() || nextTile == flow.plan().tiles()) {
            return givenBack.poll();
        }
        Plan.Chunk chunk = flow.plan().chunkAt(nextTile);
        nextTile = chunk.endTile();
        return new Piece(chunk, nextSequence++);
    }

    /** A route that is merely slow is kept if it is the last. Returns whether the flow has left it. */
    synchronized boolean leaveIfPossible(Route route, @Nullable Piece unsent) {
        if (spares.isEmpty() && routes.equals(List.of(route))) {
            return false;
        }
        if (routes.remove(route) && !flow.isOver()) {
            onRouteLost.run();
        }
        if (unsent != null) {
            givenBack.add(unsent);
        }
        if (routes.isEmpty()) {
            routes.add(spares.remove());
        }
        routes.forEach(other -> other.lane().send(this, other));
        return true;
    }

    void leave(Route route, @Nullable Piece unsent, String cause) {
        if (!leaveIfPossible(route, unsent) && !flow.isOver()) {
            onRouteLost.run();
            flow.fail(new Problem(Code.FABRIC_FAILED, "cannot send to the decode node: " + cause));
        }
    }
}
