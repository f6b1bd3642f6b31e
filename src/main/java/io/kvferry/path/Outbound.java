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
 * The source's end of a packed transfer. Lanes take chunks as they have room, so a slow lane holds up no other. A chunk
 * that may not have arrived is given back and sent again; the target drops any that arrive twice.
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
    /** Taken one at a time once no route is left. Routes that fail queue here for another try. */
    private final Deque<Route> spares;

    private final Deque<Piece> givenBack = new ArrayDeque<>();
    private long nextTile;
    private int nextSequence;
    private @Nullable Trouble trouble;

    Outbound(PackedFlow flow, UUID ticket, List<Route> routes, List<Route> spares) {
        this.flow = flow;
        this.ticket = ticket;
        this.routes = new ArrayList<>(routes);
        this.spares = new ArrayDeque<>(spares);
    }

    PackedFlow flow() {
        return flow;
    }

    /** Wakes no more lanes than there are chunks. */
    synchronized void start() {
        long chunks = Math.ceilDiv(flow.plan().sizeBytes(), flow.plan().chunkBytes());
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

    synchronized void onSent() {
        trouble = null;
    }

    synchronized void giveBack(Piece piece) {
        givenBack.add(piece);
        wakeLanes();
    }

    synchronized void leave(Route route, long nowNs) {
        if (flow.isOver() || !routes.remove(route)) {
            return;
        }
        trouble = Trouble.after(trouble, route.suspicion().cause(), nowNs);
        if (trouble.isHopeless(nowNs)) {
            fail(trouble.toString());
        }
        spares.add(route);
        if (routes.isEmpty()) {
            routes.add(spares.remove());
        }
        wakeLanes();
    }

    void fail(String cause) {
        flow.fail(new Problem(Code.FABRIC_FAILED, "cannot send to the decode node: " + cause));
    }

    private void wakeLanes() {
        if (!flow.isOver()) {
            routes.forEach(route -> route.lane().send(this, route));
        }
    }
}
