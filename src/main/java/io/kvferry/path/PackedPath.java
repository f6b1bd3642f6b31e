package io.kvferry.path;

import io.kvferry.fabric.Nic;
import io.kvferry.memory.Device;
import io.kvferry.peer.Message.Grant;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.IntStream;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The source gathers runs into host slots, whole slots cross the fabric as messages, and the target scatters them.
 *
 * <p>A peer that vanishes in mid-message keeps slots for ever, and only closing the endpoint takes them back. That
 * would hit every peer, so the lanes are replaced instead: new flows start on a fresh set, and the old set closes once
 * its own flows have ended.
 */
public final class PackedPath implements AutoCloseable {
    private record RouteKey(Nic nic, String address) {}

    public static final int MAX_CHUNK_BYTES = Slot.PAYLOAD_BYTES;
    private static final Logger log = LoggerFactory.getLogger(PackedPath.class);
    private static final int MAX_REMEMBERED_ROUTES = 16_384;

    private final Means means;
    private final List<Nic> laneNics;
    /** Opens, prepares and closes lanes, all of which can block. It owns {@link #devices}. */
    private final ExecutorService keeper = Executors.newSingleThreadExecutor(
            Thread.ofPlatform().name("kvferry-lane-keeper").daemon().factory());

    private final Set<Device> devices = new HashSet<>();
    /** These outlast the lanes. */
    private final Map<RouteKey, Suspicion> suspicions = new HashMap<>();

    private final AtomicBoolean replacementDue = new AtomicBoolean();
    private LaneSet current;

    /** Every NIC in use gets a lane, however few are asked for. */
    PackedPath(Means means, int laneCount) {
        this.means = means;
        List<Nic> nics = means.registrar().nicsInUse();
        laneNics = IntStream.range(0, Math.max(laneCount, nics.size()))
                .mapToObj(lane -> nics.get(lane % nics.size()))
                .toList();
        current = new LaneSet(means, laneNics);
    }

    public synchronized int laneCount() {
        return current.size();
    }

    /** Does the slow set-up for a device now, so that no request pays for it. Blocks. */
    void prepare(Device device) {
        CompletableFuture.runAsync(
                        () -> {
                            current().prepare(device);
                            devices.add(device);
                        },
                        keeper)
                .join();
    }

    synchronized Flow receive(Cargo cargo, Flow.Listener listener) {
        return current.receive(cargo, listener);
    }

    public synchronized Flow send(Cargo cargo, Grant grant, Flow.Listener listener) {
        if (suspicions.size() > MAX_REMEMBERED_ROUTES) {
            suspicions.clear();
        }
        return current.send(
                cargo,
                grant,
                listener,
                (nic, address) -> suspicions.computeIfAbsent(new RouteKey(nic, address), _ -> new Suspicion()));
    }

    /** Takes back whatever a lost peer may still tie up, without harm to other peers' flows. */
    public synchronized void fenceLostPeer() {
        if (current.wasUsed() && replacementDue.compareAndSet(false, true) && !keeper.isShutdown()) {
            keeper.execute(this::replaceLanes);
        }
    }

    private void replaceLanes() {
        replacementDue.set(false);
        try {
            LaneSet fresh = new LaneSet(means, laneNics);
            var _ = swap(fresh).retire(keeper);
            devices.forEach(fresh::prepare);
        } catch (RuntimeException e) {
            log.error("Could not renew the fabric endpoints: {}", e.getMessage());
        }
    }

    private synchronized LaneSet current() {
        return current;
    }

    private synchronized LaneSet swap(LaneSet fresh) {
        LaneSet old = current;
        current = fresh;
        return old;
    }

    /** Blocks until all flows have been stopped. */
    @Override
    public void close() {
        CompletableFuture.supplyAsync(
                        () -> {
                            // Stays set, so that no replacement follows.
                            replacementDue.set(true);
                            return current();
                        },
                        keeper)
                .thenCompose(lanes -> lanes.retire(keeper))
                .join();
        keeper.close();
    }
}
