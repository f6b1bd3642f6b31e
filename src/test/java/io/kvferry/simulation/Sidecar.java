package io.kvferry.simulation;

import static io.kvferry.simulation.Agenda.MS;

import io.kvferry.fabric.Provider;
import io.kvferry.layout.PoolLayout;
import io.kvferry.memory.Host;
import io.kvferry.memory.Segment;
import io.kvferry.path.Loan;
import io.kvferry.path.Slots;
import io.kvferry.path.Transport;
import io.kvferry.peer.Addresses;
import io.kvferry.peer.ClusterKey;
import io.kvferry.peer.Peer;
import io.kvferry.peer.Wire;
import io.kvferry.pool.Pool;
import io.kvferry.transfer.Events;
import io.kvferry.transfer.Load;
import io.kvferry.transfer.Node;
import io.kvferry.transfer.Tally;
import io.kvferry.transfer.Timeline;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;

/** One run of a real node and its real paths, on a simulated host. It follows the node's events as an engine would. */
final class Sidecar {
    final Life life;
    final Node node;
    final Transport transport;
    final Map<String, Job> jobs = new LinkedHashMap<>();

    private final Cluster cluster;
    private final Agenda agenda;
    private final Peer self;
    private final FaultyNics nics;
    private final List<Cable> cables = new ArrayList<>();
    private final Map<String, Loan> loans = new LinkedHashMap<>();
    private CompletableFuture<Events> nextEvents;
    private boolean isFollowed = true;
    private int handlesWithoutPools = -1;

    Sidecar(Cluster cluster, String host, String id) {
        this.cluster = cluster;
        agenda = cluster.agenda;
        life = new Life(agenda, cluster.weather);
        self = new Peer(id, host, 1, false);
        int lanes = 1 + agenda.random.nextInt(cluster.traits.mostLanes());
        nics = new FaultyNics(cluster.fabric, life, host, cluster.traits.provider() == Provider.TCP ? 1 : lanes);
        Slots slots = new Slots(cluster.traits.slotBytes(), cluster.traits.slotBytes());
        transport = new Transport(nics, new Transport.Options(lanes, slots, cluster.traits.checksums()), life);
        node = new Node(
                id,
                new ClusterKey("token"),
                transport,
                this::borrow,
                this::dial,
                new Timeline(life.newQueue("conductor"), life::nowNs),
                cluster.traits.limits(),
                new Tally() {});
        followEvents(null);
    }

    /** A real loan takes a while to make, so some pulls have none. */
    private Optional<Loan> borrow(Addresses.Source source, int revision, Pool target) {
        String poolId = source.offer().poolId();
        if (!cluster.traits.sharesMemory() || agenda.chance(0.2)) {
            return Optional.empty();
        }
        return Optional.of(loans.computeIfAbsent(
                        poolId, _ -> new Loan(0, Map.of("kv", cluster.memoryByPoolId.get(poolId)))))
                .filter(Loan::tryRetain);
    }

    private Wire dial(Peer peer, Wire.Listener listener) {
        Cable cable = new Cable(cluster.weather, self.host(), peer.host());
        cables.add(cable);
        cable.whenConnected(() -> {
            Sidecar callee = cluster.sidecarAt(peer.host());
            callee.cables.add(cable);
            if (callee.life.isDead()) {
                cable.reset();
            } else {
                callee.node.accept(self.host(), cable.accepting::heardBy);
            }
        });
        return cable.dialing.heardBy(listener);
    }

    private void followEvents(String cursor) {
        nextEvents = node.events(null, cursor, 600_000);
        var _ = nextEvents.whenComplete((batch, refusal) -> agenda.after(refusal == null ? 0 : 100 * MS, () -> {
            if (batch != null) {
                batch.events().forEach(event -> jobs.get(event.id()).onEvent(event));
            }
            if (isFollowed && !life.isDead()) {
                followEvents(batch == null ? cursor : batch.cursor());
            }
        }));
    }

    /** The result is empty if the node is draining. */
    Optional<Pool> attach(String name, PoolLayout layout, MemorySegment memory) {
        Segment segment = new Segment(Host.MEMORY, Segment.Kind.PLAIN, memory.address(), memory.byteSize(), () -> {});
        return agenda.inline(() -> {
            Pool pool = new Pool(
                    node.newIdentity(name, self),
                    new Pool.Attached(),
                    layout,
                    List.of(segment),
                    own -> transport.prepare(name, own));
            cluster.memoryByPoolId.put(pool.id(), List.of(segment));
            if (handlesWithoutPools < 0) {
                handlesWithoutPools =
                        nics.openHandles - (int) pool.group("kv").registration().regions();
            }
            return node.addPool(pool)
                    .thenApply(Optional::of)
                    .exceptionally(_ -> Optional.empty())
                    .join();
        });
    }

    void detach(Pool pool, Runnable whenLetGo) {
        var _ = node.removePool(pool)
                .thenCompose(_ -> pool.close(life.newQueue("unmapper")))
                .thenRun(() -> agenda.after(0, whenLetGo));
    }

    void breakEndpoints(int count) {
        nics.pollsToFail = count;
    }

    void resetConnections() {
        cables.forEach(Cable::reset);
        cables.clear();
    }

    /** A host that loses power resets nothing. */
    void kill(boolean isSilent) {
        life.end();
        if (!isSilent) {
            resetConnections();
        }
    }

    void stopFollowing() {
        isFollowed = false;
        nextEvents.cancel(false);
    }

    private Load load() {
        return agenda.inline(() -> node.load().join());
    }

    boolean holdsNothing() {
        Load load = load();
        return Stream.of(load.offers(), load.pulls(), load.sources(), load.reads(), load.blockIds(), load.waiters())
                .allMatch(usage -> usage.used() == 0);
    }

    /** Lanes that a flow never left would stay open beside their replacements. */
    boolean hasLetAllGo() {
        return nics.openHandles == handlesWithoutPools
                && loans.values().stream().allMatch(loan -> loan.close().isDone())
                && life.timers() == 0
                && load().poolBlocks().used() == 0;
    }

    void unmap() {
        nics.unmapSlots();
        transport.auditor().close();
    }
}
