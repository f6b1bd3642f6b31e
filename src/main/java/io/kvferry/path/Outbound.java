package io.kvferry.path;

import io.kvferry.layout.Plan;
import io.kvferry.layout.Side;
import io.kvferry.memory.Copier;
import io.kvferry.memory.Staging;
import io.kvferry.peer.Message;
import io.kvferry.pool.Code;
import io.kvferry.pool.Problem;
import java.lang.foreign.MemorySegment;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/**
 * The source's end of a packed transfer. Lanes take chunks as they have room, so a slow lane holds up no other. A chunk
 * that may not have arrived is given back and sent again; the target drops any that arrive twice.
 */
final class Outbound implements Flow {
    /** From one of this node's lanes to one of the target's. */
    record Route(Lane lane, String address, Suspicion suspicion) {}

    record Packed(Plan.Chunk chunk, MemorySegment message) {}

    private final Cargo cargo;
    private final Doorway doorway;
    private final Plan plan;
    private final LaneSet lanes;
    private final Message.Grant grant;
    private final UUID ticket;
    private final List<Route> routes;
    /** Taken one at a time once no route is left. Routes that fail queue here for another try. */
    private final Deque<Route> spares;

    private final Deque<Plan.Chunk> givenBack = new ArrayDeque<>();
    private long nextTile;
    private int unsentChunks;
    private @Nullable Trouble trouble;

    /** The caller has entered the lanes for it. */
    Outbound(
            LaneSet lanes,
            Cargo cargo,
            Message.Grant grant,
            Listener listener,
            List<Route> routes,
            List<Route> spares) {
        this.lanes = lanes;
        this.grant = grant;
        this.routes = new ArrayList<>(routes);
        this.spares = new ArrayDeque<>(spares);
        plan = cargo.plan();
        ticket = UUID.fromString(grant.ticket());
        nextTile = grant.firstTile();
        Problem.requireRange("the first tile asked for", nextTile, 0, plan.tiles());
        this.cargo = cargo;
        doorway = cargo.doorway(Side.SOURCE, listener);
    }

    boolean isOver() {
        return doorway.isOver();
    }

    /** Wakes no more lanes than there are chunks. */
    synchronized Outbound start() {
        long chunks = Math.ceilDiv(plan.sizeBytes(), plan.chunkBytes());
        routes.stream().limit(chunks).forEach(route -> route.lane().send(this, route));
        return this;
    }

    /** Gathers the next chunk into the slot, or returns null when there is no more to send on this route. */
    @Nullable
    Packed pack(Route route, Slot slot, Staging staging) {
        if (!(nextChunk(route) instanceof Plan.Chunk chunk)
                || !doorway.pass(() ->
                        cargo.copy(chunk, Side.SOURCE, Copier.Direction.GATHER, staging, slot.payloadOffsetBytes()))) {
            return null;
        }
        return new Packed(chunk, slot.seal(ticket, chunk, grant.checked()));
    }

    private synchronized Plan.@Nullable Chunk nextChunk(Route route) {
        if (doorway.isOver() || !routes.contains(route)) {
            return null;
        }
        if (!givenBack.isEmpty() || nextTile == plan.tiles()) {
            return givenBack.poll();
        }
        Plan.Chunk chunk = plan.chunkAt(nextTile);
        nextTile = chunk.endTile();
        unsentChunks++;
        return chunk;
    }

    synchronized void onSent() {
        unsentChunks--;
        trouble = null;
    }

    synchronized void giveBack(Plan.Chunk chunk) {
        givenBack.add(chunk);
        wakeLanes();
    }

    synchronized void leave(Route route, long nowNs) {
        if (doorway.isOver() || !routes.remove(route)) {
            return;
        }
        trouble = Trouble.after(trouble, route.suspicion().cause(), nowNs);
        if (trouble.isHopeless(nowNs)) {
            doorway.fail(new Problem(Code.FABRIC_FAILED, "cannot send to the decode node: " + trouble));
        }
        spares.add(route);
        if (routes.isEmpty()) {
            routes.add(spares.remove());
        }
        wakeLanes();
    }

    private void wakeLanes() {
        if (!doorway.isOver()) {
            routes.forEach(route -> route.lane().send(this, route));
        }
    }

    @Override
    public synchronized boolean isServing(Message.Grant again) {
        return (nextTile < plan.tiles() || unsentChunks > 0)
                && !lanes.isRetired()
                && again.ticket().equals(grant.ticket())
                && again.endpoints().equals(grant.endpoints());
    }

    @Override
    public long copiedBytes() {
        return doorway.copiedBytes();
    }

    @Override
    public CompletableFuture<Void> stop() {
        CompletableFuture<Void> stopped = doorway.close();
        lanes.leave();
        return stopped;
    }
}
