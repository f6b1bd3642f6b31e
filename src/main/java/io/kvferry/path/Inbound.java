package io.kvferry.path;

import io.kvferry.layout.Plan;
import io.kvferry.layout.Side;
import io.kvferry.memory.Copier;
import io.kvferry.memory.Staging;
import io.kvferry.peer.Message;
import io.kvferry.pool.Code;
import io.kvferry.pool.Problem;
import java.util.HashMap;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;

/**
 * The target's end of a packed transfer. Chunks come on any lane, in any order, and perhaps twice. A source can count a
 * chunk as sent that never arrives, so when they stop coming this end asks again, from the first that it lacks.
 */
final class Inbound implements Flow {
    private final UUID ticket;
    private final PackedPath path;
    private final Listener listener;
    private final boolean isChecked;
    private final Cargo cargo;
    private final Doorway doorway;
    /** From their first tiles to their ends, the chunks that have overtaken one that is missing. */
    private final Map<Long, Long> earlyChunks = new HashMap<>();

    private long firstMissingTile;
    private LaneSet lanes;
    private long bytesWhenLanesBlamed = -1;

    /** The caller has entered the lanes for it. */
    Inbound(PackedPath path, LaneSet lanes, Cargo cargo, Listener listener, boolean isChecked) {
        ticket = UUID.randomUUID();
        this.path = path;
        this.lanes = lanes;
        this.listener = listener;
        this.isChecked = isChecked;
        this.cargo = cargo;
        doorway = cargo.doorway(Side.TARGET, listener);
    }

    Inbound start() {
        path.expected.put(ticket, this);
        ask();
        return this;
    }

    /** There is no grant while no lane works. */
    private void ask() {
        LaneSet.Addresses to = lanes.listeningFor(cargo.group().device());
        if (!to.near().isEmpty()) {
            listener.onGrant(new Message.Grant(ticket.toString(), firstMissingTile(), isChecked, to.near(), to.far()));
        }
    }

    /** It blames its lanes once for each stall, since its source may simply be frozen. */
    @Override
    public void onStalled() {
        if (bytesWhenLanesBlamed != copiedBytes() && lanes.mayBeClogged()) {
            bytesWhenLanesBlamed = copiedBytes();
            path.replace(lanes);
        }
        LaneSet old = lanes;
        lanes = path.enterLanes();
        old.leave();
        ask();
    }

    void unpack(Slot slot, int messageBytes, Staging staging) {
        if (isChecked && !slot.isIntact(messageBytes)) {
            doorway.fail(new Problem(
                    Code.CHECKSUM_MISMATCH,
                    "a chunk of %s bytes changed between the source's host and this one".formatted(messageBytes)));
            return;
        }
        Plan plan = cargo.plan();
        long firstTile = slot.firstTile();
        Plan.Chunk chunk = 0 <= firstTile && firstTile < plan.tiles() ? plan.chunkAt(firstTile) : null;
        if (chunk == null || messageBytes != Slot.HEADER_BYTES + chunk.sizeBytes()) {
            doorway.fail(new Problem(Code.FABRIC_FAILED, "the source sent a chunk that is not in the plan"));
        } else if (isFirstSighting(chunk)) {
            doorway.pass(
                    () -> cargo.copy(chunk, Side.TARGET, Copier.Direction.SCATTER, staging, slot.payloadOffsetBytes()));
        }
    }

    /** A chunk that was counted twice would stand in for a missing one. */
    private synchronized boolean isFirstSighting(Plan.Chunk chunk) {
        if (chunk.firstTile() < firstMissingTile || earlyChunks.put(chunk.firstTile(), chunk.endTile()) != null) {
            return false;
        }
        while (earlyChunks.remove(firstMissingTile) instanceof Long end) {
            firstMissingTile = end;
        }
        return true;
    }

    private synchronized long firstMissingTile() {
        return firstMissingTile;
    }

    @Override
    public long copiedBytes() {
        return doorway.copiedBytes();
    }

    @Override
    public CompletableFuture<Void> stop() {
        path.expected.remove(ticket);
        lanes.leave();
        return doorway.close();
    }
}
