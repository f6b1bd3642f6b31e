package io.kvferry.path;

import io.kvferry.fabric.Fabric;
import io.kvferry.memory.Device;
import io.kvferry.peer.Message.Grant;
import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.LongSupplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The source gathers runs into host slots, whole slots cross the fabric as messages, and the target scatters them.
 *
 * <p>A peer that vanishes in mid-message keeps slots for ever, and only closing the endpoint takes them back. That would
 * hit every peer, so the lanes are replaced instead: new flows start on a fresh set, and the old set closes once its
 * own flows have ended.
 */
public final class PackedPath implements Path {
    public static final int MAX_LANES = 64;
    private static final Logger log = LoggerFactory.getLogger(PackedPath.class);

    private final Fabric fabric;
    private final int laneCount;
    private final LongSupplier clockNs;
    /** Opens, prepares and closes lanes, all of which can block. It owns {@link #devices}. */
    private final ExecutorService keeper = Executors.newSingleThreadExecutor(
            Thread.ofPlatform().name("kvferry-lane-keeper").daemon().factory());

    private final Set<Device> devices = new HashSet<>();
    private final AtomicBoolean replacementDue = new AtomicBoolean();
    private LaneSet current;

    public PackedPath(Fabric fabric, int laneCount, LongSupplier clockNs) {
        this.fabric = fabric;
        this.laneCount = laneCount;
        this.clockNs = clockNs;
        current = new LaneSet(fabric, laneCount, clockNs, this::fenceLostPeer);
    }

    /** A lane keeps one core busy. More move bytes faster, and every GB/s costs a busy GPU a little of its speed. */
    public static int defaultLaneCount() {
        return Math.clamp(Math.ceilDiv(Runtime.getRuntime().availableProcessors(), 6), 1, 8);
    }

    @Override
    public String name() {
        return "packed";
    }

    @Override
    public int maxChunkBytes() {
        return Slot.PAYLOAD_BYTES;
    }

    @Override
    public void prepare(Device device) {
        CompletableFuture.runAsync(
                        () -> {
                            current().prepare(device);
                            devices.add(device);
                        },
                        keeper)
                .join();
    }

    @Override
    public synchronized Reception receive(Cargo cargo, Flow.Listener listener) {
        return current.receive(cargo, listener);
    }

    @Override
    public synchronized Flow send(Cargo cargo, Grant grant, Flow.Listener listener) {
        return current.send(cargo, grant, listener);
    }

    @Override
    public void fenceLostPeer() {
        if (replacementDue.compareAndSet(false, true) && !keeper.isShutdown()) {
            keeper.execute(this::replaceLanes);
        }
    }

    private void replaceLanes() {
        replacementDue.set(false);
        try {
            LaneSet fresh = new LaneSet(fabric, laneCount, clockNs, this::fenceLostPeer);
            var _ = swap(fresh).retire(keeper);
            devices.forEach(fresh::prepare);
        } catch (RuntimeException e) {
            log.error("Could not renew the fabric endpoints after a lost peer: {}", e.getMessage());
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
