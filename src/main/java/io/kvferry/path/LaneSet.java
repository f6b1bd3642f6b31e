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
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.stream.Stream;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Lanes that open and close together. A flow stays on the set that it started on. */
final class LaneSet {
    private static final Logger log = LoggerFactory.getLogger(LaneSet.class);
    private static final int MAX_FAR_LANES = 2;

    /** The lanes that serve a device. Slots are host memory, so a far NIC can stand in for a near one. */
    private record Choice(List<Lane> near, List<Lane> far) {}

    private final Means means;
    private final List<Lane> lanes = new ArrayList<>();
    private final Map<UUID, Inbound> inbound = new ConcurrentHashMap<>();
    private final Gate users = new Gate();
    private boolean wasUsed;
    private int sentFlows;

    /** Opens a lane on each of these NICs that it can, and fails unless one works. */
    LaneSet(Means means, List<Nic> nics) {
        this.means = means;
        List<String> failures = new ArrayList<>();
        for (Nic nic : nics) {
            String name = "kvferry-lane-" + lanes.size();
            try {
                lanes.add(nic.locality().near(() -> new Lane(name, nic, means, inbound)));
            } catch (RuntimeException e) {
                failures.add("cannot open a lane on %s: %s".formatted(nic, e.getMessage()));
            }
        }
        if (listening().isEmpty()) {
            lanes.forEach(Lane::close);
            throw new FabricException(
                    lanes.isEmpty() ? failures.getFirst() : lanes.getFirst().outage());
        }
        failures.forEach(failure -> log.warn("Going on, though {}", failure));
    }

    int size() {
        return lanes.size();
    }

    boolean wasUsed() {
        return wasUsed;
    }

    void prepare(Device device) {
        choiceFor(device, lanes).near().forEach(lane -> lane.prepare(device));
    }

    private Choice choiceFor(Device device, List<Lane> among) {
        List<Nic> nearest = means.registrar().nicsNear(device);
        List<Lane> near =
                among.stream().filter(lane -> nearest.contains(lane.nic())).toList();
        List<Lane> far = among.stream()
                .filter(lane -> !near.contains(lane))
                .limit(MAX_FAR_LANES)
                .toList();
        return near.isEmpty() ? new Choice(far, List.of()) : new Choice(near, far);
    }

    private List<Lane> listening() {
        return lanes.stream().filter(lane -> lane.address() != null).toList();
    }

    Flow receive(Cargo cargo, Flow.Listener listener) {
        if (listening().isEmpty()) {
            throw new Problem(Code.FABRIC_FAILED, lanes.getFirst().outage());
        }
        Device device = cargo.group().device();
        UUID ticket = UUID.randomUUID();
        PackedFlow flow = start(cargo, Side.TARGET, listener, () -> inbound.remove(ticket));
        Runnable ask = () -> grantFor(ticket, device).ifPresent(listener::onGrant);
        inbound.put(ticket, new Inbound(flow, ask));
        ask.run();
        return flow;
    }

    /** There is none while no lane works. The first that comes back asks again. */
    private Optional<Grant> grantFor(UUID ticket, Device device) {
        Choice choice = choiceFor(device, listening());
        return Optional.of(new Grant(ticket.toString(), addressesOf(choice.near()), addressesOf(choice.far())))
                .filter(grant -> !grant.endpoints().isEmpty());
    }

    Flow send(Cargo cargo, Grant grant, Flow.Listener listener, BiFunction<Nic, String, Suspicion> suspicions) {
        UUID ticket = UUID.fromString(grant.ticket());
        Problem.requireRange(
                "the number of the peer's endpoints", grant.endpoints().size(), 1, Transport.MAX_ENDPOINTS);
        // A lane that is out of use now may be back before the flow gives up.
        Choice choice = choiceFor(cargo.group().device(), lanes);
        List<Lane> local = joined(choice.near(), choice.far());
        List<String> remote = joined(grant.endpoints(), grant.spares());
        Function<Routing.Pair, Route> routeOf = pair -> {
            Lane lane = local.get(pair.local());
            String address = remote.get(pair.remote());
            return new Route(lane, address, suspicions.apply(lane.nic(), address));
        };
        Routing.Side here = new Routing.Side(choice.near().size(), local.size());
        Routing.Side there = new Routing.Side(grant.endpoints().size(), remote.size());
        int shift = Objects.hash(addressesOf(choice.near()), grant.endpoints()) >>> 8;
        List<Routing.Pair> usual = Routing.usual(here, there, shift, sentFlows++);
        long nowNs = means.clockNs().getAsLong();
        Routing routing = means.fabric().isRdma()
                ? Routing.around(
                        usual,
                        here,
                        there,
                        pair -> routeOf.apply(pair).suspicion().holdsAt(nowNs))
                : new Routing(usual, List.of());
        Outbound outbound = new Outbound(
                start(cargo, Side.SOURCE, listener, () -> {}),
                ticket,
                routing.first().stream().map(routeOf).toList(),
                routing.spares().stream().map(routeOf).toList());
        outbound.start();
        return outbound.flow();
    }

    private static <T> List<T> joined(List<T> near, List<T> far) {
        return Stream.concat(near.stream(), far.stream().limit(MAX_FAR_LANES)).toList();
    }

    private static List<String> addressesOf(List<Lane> chosen) {
        return chosen.stream()
                .flatMap(lane -> Stream.ofNullable(lane.address()))
                .toList();
    }

    private PackedFlow start(Cargo cargo, Side side, Flow.Listener listener, Runnable onStopped) {
        PackedFlow flow = new PackedFlow(cargo, side, listener, () -> {
            onStopped.run();
            users.leave();
        });
        if (!users.tryEnter()) {
            cargo.group().release();
            throw new Problem(Code.FABRIC_FAILED, "the node is stopping");
        }
        wasUsed = true;
        return flow;
    }

    /** Closes the lanes on {@code closer}, after their last flow has stopped. */
    CompletableFuture<Void> retire(Executor closer) {
        return users.close().thenRunAsync(() -> lanes.forEach(Lane::close), closer);
    }
}
