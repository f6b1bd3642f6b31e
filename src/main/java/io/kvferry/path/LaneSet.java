package io.kvferry.path;

import io.kvferry.fabric.Fabric;
import io.kvferry.layout.Side;
import io.kvferry.memory.Device;
import io.kvferry.peer.Message.Grant;
import io.kvferry.pool.Code;
import io.kvferry.pool.Gate;
import io.kvferry.pool.Problem;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/** Lanes that open and close together. A flow stays on the set that it started on. */
final class LaneSet {
    private final List<Lane> lanes = new ArrayList<>();
    private final List<String> addresses;
    private final Map<UUID, Inbound> inbound = new ConcurrentHashMap<>();
    private final Set<PackedFlow> flows = ConcurrentHashMap.newKeySet();
    private final Gate users = new Gate();
    private final Runnable onBroken;
    private volatile @Nullable Problem breakage;
    private int sentFlows;

    LaneSet(Fabric fabric, int count, LongSupplier clockNs, Runnable onBroken) {
        this.onBroken = onBroken;
        try {
            for (int i = 0; i < count; i++) {
                lanes.add(new Lane("kvferry-lane-" + i, fabric, inbound, clockNs, this::onLaneBroken));
            }
        } catch (RuntimeException e) {
            lanes.forEach(Lane::close);
            throw e;
        }
        addresses = lanes.stream().map(Lane::address).toList();
    }

    void prepare(Device device) {
        lanes.forEach(lane -> lane.prepare(device));
    }

    Path.Reception receive(Cargo cargo, Flow.Listener listener) {
        UUID ticket = UUID.randomUUID();
        PackedFlow flow = start(cargo, Side.TARGET, listener, () -> inbound.remove(ticket));
        inbound.put(ticket, new Inbound(flow));
        return new Path.Reception(flow, new Grant(ticket.toString(), addresses));
    }

    /**
     * Spreads a flow over as many pairs of lanes as it has chunks; small flows take the pairs in turn. Two sets always
     * pair off in the same way, one to one, so that a frozen peer ties up only one connection's slots in any lane.
     */
    Flow send(Cargo cargo, Grant grant, Flow.Listener listener) {
        List<String> remote = grant.endpoints();
        Problem.requireRange("the number of the peer's endpoints", remote.size(), 1, PackedPath.MAX_LANES);
        UUID ticket = UUID.fromString(grant.ticket());
        Outbound outbound = new Outbound(start(cargo, Side.SOURCE, listener, () -> {}), ticket);
        int pairs = Math.min(lanes.size(), remote.size());
        int shift = Objects.hash(addresses, remote) >>> 8;
        int firstPair = Math.floorMod(sentFlows++, pairs);
        long chunks = Math.ceilDiv(cargo.plan().sizeBytes(), Slot.PAYLOAD_BYTES);
        for (int i = 0; i < Math.min(pairs, chunks); i++) {
            int pair = shift + (firstPair + i) % pairs;
            lanes.get(pair % lanes.size()).send(outbound, remote.get(pair % remote.size()));
        }
        return outbound.flow();
    }

    private PackedFlow start(Cargo cargo, Side side, Flow.Listener listener, Runnable onStopped) {
        if (!users.tryEnter()) {
            throw new Problem(Code.FABRIC_FAILED, "the node is stopping");
        }
        PackedFlow flow = new PackedFlow(cargo, side, listener, stopped -> {
            onStopped.run();
            flows.remove(stopped);
            users.leave();
        });
        flows.add(flow);
        if (breakage instanceof Problem cause) {
            flow.fail(cause);
        }
        return flow;
    }

    private void onLaneBroken(Throwable cause) {
        Problem problem = Problem.of(cause);
        breakage = problem;
        flows.forEach(flow -> flow.fail(problem));
        onBroken.run();
    }

    /** Closes the lanes on {@code closer}, after their last flow has stopped. */
    CompletableFuture<Void> retire(Executor closer) {
        return users.close().thenRunAsync(() -> lanes.forEach(Lane::close), closer);
    }
}
