package io.kvferry.path;

import io.kvferry.fabric.FabricException;
import io.kvferry.fabric.Nic;
import io.kvferry.layout.Side;
import io.kvferry.memory.Device;
import io.kvferry.path.Outbound.Route;
import io.kvferry.peer.Message.Grant;
import io.kvferry.pool.Code;
import io.kvferry.pool.Gate;
import io.kvferry.pool.Problem;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executor;
import java.util.function.BiFunction;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Lanes that open and close together. A flow stays on the set that it started on. */
final class LaneSet {
    private static final Logger log = LoggerFactory.getLogger(LaneSet.class);

    private final Means means;
    private final List<Lane> lanes = new CopyOnWriteArrayList<>();
    private final Map<UUID, Inbound> inbound = new ConcurrentHashMap<>();
    private final Set<PackedFlow> flows = ConcurrentHashMap.newKeySet();
    private final Gate users = new Gate();
    private final Runnable onWorn;
    private boolean wasUsed;
    private int sentFlows;

    /**
     * Opens a lane on each of these NICs that it can.
     *
     * @param onWorn called when a lane is broken, or has slots or connections that only closing it takes back
     */
    LaneSet(Means means, List<Nic> nics, Runnable onWorn) {
        this.means = means;
        this.onWorn = onWorn;
        List<RuntimeException> failures = new ArrayList<>();
        for (Nic nic : nics) {
            String name = "kvferry-lane-" + lanes.size();
            try {
                lanes.add(nic.locality().near(() -> new Lane(name, nic, means, inbound, this::onLaneBroken)));
            } catch (RuntimeException e) {
                failures.add(new FabricException("cannot open an endpoint on %s: %s".formatted(nic, e.getMessage())));
            }
        }
        if (lanes.isEmpty()) {
            throw failures.getFirst();
        }
        failures.forEach(failure -> log.warn("Going on without a lane: {}", failure.getMessage()));
    }

    int size() {
        return lanes.size();
    }

    void prepare(Device device) {
        lanesNear(device).forEach(lane -> lane.prepare(device));
    }

    /** Slots are host memory, so a far NIC still serves where no near one does. */
    private List<Lane> lanesNear(Device device) {
        List<Nic> nearest = means.registrar().nicsNear(device);
        List<Lane> working = lanes.stream().filter(lane -> !lane.isBroken()).toList();
        List<Lane> near =
                working.stream().filter(lane -> nearest.contains(lane.nic())).toList();
        return !near.isEmpty() ? near : !working.isEmpty() ? working : lanes;
    }

    private void requireWorkingLane() {
        if (lanes.stream().allMatch(Lane::isBroken)) {
            onWorn.run();
            throw new Problem(Code.FABRIC_FAILED, "none of this node's endpoints works; its log says why");
        }
    }

    boolean wasUsed() {
        return wasUsed;
    }

    Flow receive(Cargo cargo, Flow.Listener listener) {
        Device device = cargo.pool().device();
        UUID ticket = UUID.randomUUID();
        requireWorkingLane();
        PackedFlow flow = start(cargo, Side.TARGET, listener, () -> inbound.remove(ticket));
        Runnable ask = () -> listener.onGrant(new Grant(ticket.toString(), addressesOf(lanesNear(device))));
        inbound.put(ticket, new Inbound(flow, ask));
        ask.run();
        return flow;
    }

    /**
     * Two sets always pair off in the same way, one to one, so that a frozen peer ties up only one connection's slots in
     * any lane. Small flows take the pairs in turn.
     */
    Flow send(Cargo cargo, Grant grant, Flow.Listener listener, BiFunction<Nic, String, Suspicion> suspicions) {
        List<String> remote = grant.endpoints();
        Problem.requireRange("the number of the peer's endpoints", remote.size(), 1, Transport.MAX_ENDPOINTS);
        UUID ticket = UUID.fromString(grant.ticket());
        requireWorkingLane();
        List<Lane> local = lanesNear(cargo.pool().device());
        int pairs = Math.min(local.size(), remote.size());
        int shift = Objects.hash(addressesOf(local), remote) >>> 8;
        // On tcp all lanes share one NIC, so what fails on one pair would fail on any.
        int rounds = means.fabric().isRdma() ? Math.max(local.size(), remote.size()) : 1;
        List<Route> all = new ArrayList<>();
        for (int round = 0; round < rounds; round++) {
            for (int pair = shift; pair < shift + pairs; pair++) {
                boolean hasMoreLanes = local.size() > remote.size();
                Lane lane = local.get((hasMoreLanes ? pair + round : pair) % local.size());
                String address = remote.get((hasMoreLanes ? pair : pair + round) % remote.size());
                all.add(new Route(lane, address, suspicions.apply(lane.nic(), address)));
            }
        }
        Collections.rotate(all.subList(0, pairs), sentFlows++);
        Outbound outbound = routed(start(cargo, Side.SOURCE, listener, () -> {}), ticket, all, pairs);
        outbound.start();
        return outbound.flow();
    }

    /** The usual pairs that are above suspicion come first; the other routes are spares, the suspect ones last. */
    private Outbound routed(PackedFlow flow, UUID ticket, List<Route> all, int pairs) {
        if (!means.fabric().isRdma()) {
            return new Outbound(flow, ticket, all, List.of(), () -> {});
        }
        long nowNs = means.clockNs().getAsLong();
        List<Route> ranked = new ArrayList<>(
                all.stream().filter(route -> !route.suspicion().holdsAt(nowNs)).toList());
        int usual =
                (int) ranked.stream().filter(all.subList(0, pairs)::contains).count();
        all.stream().filter(route -> !ranked.contains(route)).toList().forEach(ranked::add);
        int first = Math.max(1, usual);
        return new Outbound(flow, ticket, ranked.subList(0, first), ranked.subList(first, ranked.size()), onWorn);
    }

    private static List<String> addressesOf(List<Lane> chosen) {
        return chosen.stream().map(Lane::address).toList();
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
        wasUsed = true;
        return flow;
    }

    /** A source can count a chunk as sent that the broken lane never handed over, so it is asked for all again. */
    private void onLaneBroken(Throwable cause) {
        Problem problem = Problem.of(cause);
        log.warn("A lane has broken: {}", problem.detail());
        if (!means.fabric().isRdma() || lanes.stream().allMatch(Lane::isBroken)) {
            flows.forEach(flow -> flow.fail(problem));
        } else {
            inbound.values().forEach(Inbound::askAgain);
        }
        onWorn.run();
    }

    /** Closes the lanes on {@code closer}, after their last flow has stopped. */
    CompletableFuture<Void> retire(Executor closer) {
        return users.close().thenRunAsync(() -> lanes.forEach(Lane::close), closer);
    }
}
