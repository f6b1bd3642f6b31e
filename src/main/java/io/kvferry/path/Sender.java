package io.kvferry.path;

import io.kvferry.fabric.Endpoint;
import io.kvferry.fabric.FabricException;
import io.kvferry.memory.Device;
import io.kvferry.memory.MemoryException;
import io.kvferry.path.Outbound.Route;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * A lane's sending half. Each remote endpoint has its own queue and its own quota of slots, so that a stalled one
 * delays no other. Endpoints take turns, and so do the flows to each.
 *
 * <p>On RDMA, trouble is cured as on a {@link Rail}, by replacing the endpoint. The slots are replaced with it: a
 * target reads a long message out of its slot, and can do so long after the send has failed, even over a new
 * connection. On tcp that endpoint also receives, so a chunk that hangs has the whole lane replaced instead.
 */
final class Sender implements Endpoint.Completions, AutoCloseable {
    private static final Logger log = LoggerFactory.getLogger(Sender.class);
    private static final int SLOTS_PER_DESTINATION = 2;
    private static final long UNRESOLVED = -1;

    private record Turn(Outbound outbound, Route route) {}

    private static final class Destination {
        final Deque<Turn> waiting = new ArrayDeque<>();
        long peer = UNRESOLVED;
        int slots;
        /** Packed, but not yet taken by the provider. */
        @Nullable
        Parcel unposted;

        boolean hasWork() {
            return unposted != null || !waiting.isEmpty();
        }
    }

    /** Its time runs from its packing, and again from its posting: a slow connection must not use up the answer's. */
    private record Parcel(Destination destination, Turn turn, Slot slot, Outbound.Packed packed, long sinceNs) {
        Parcel postedAt(long nowNs) {
            return new Parcel(destination, turn, slot, packed, nowNs);
        }
    }

    private final Port port;
    private final boolean isRdma;
    private final Supplier<SlotBank> banks;
    private final Runnable onClogged;
    private final Traffic.Counters counters;
    /** A stack: the slot that came back last is still in the cache. */
    private final Deque<Slot> freeSlots = new ArrayDeque<>();

    private final @Nullable Parcel[] parcelsByTag = new Parcel[SlotBank.SLOTS];
    private final Map<String, Destination> destinations = new HashMap<>();
    private final Deque<Destination> withWork = new ArrayDeque<>();
    private SlotBank bank;
    private boolean isBankStale;
    private boolean isReplacementDue;
    private long nowNs;
    private volatile int busySlots;
    private volatile int queuedPeers;

    /** The banks' tags count from 0. */
    Sender(Port port, boolean isRdma, Supplier<SlotBank> banks, Traffic.Counters counters, Runnable onClogged) {
        this.onClogged = onClogged;
        this.port = port;
        this.isRdma = isRdma;
        this.banks = banks;
        this.counters = counters;
        bank = banks.get();
        freeSlots.addAll(bank.slots());
    }

    /** Any thread may call this. */
    synchronized void prepare(Device device) {
        bank.staging().copierFor(device);
    }

    /** The new bank comes first, so that it cannot have the old one's address and key. */
    private synchronized void renewBank() {
        SlotBank old = bank;
        bank = banks.get();
        freeSlots.clear();
        freeSlots.addAll(bank.slots());
        isBankStale = false;
        old.close();
    }

    /** Returns why not, if it cannot send now. */
    private @Nullable String getReady() {
        try {
            if (port.endpoint() != null && isBankStale) {
                renewBank();
            }
            return port.endpoint() == null ? port.outage() : null;
        } catch (FabricException | MemoryException e) {
            return String.valueOf(e.getMessage());
        }
    }

    void add(Outbound outbound, Route route) {
        Destination destination = destinations.computeIfAbsent(route.address(), _ -> new Destination());
        if (!withWork.contains(destination)) {
            withWork.add(destination);
        }
        destination.waiting.add(new Turn(outbound, route));
    }

    /** Whether there is something to try again that no completion may announce. */
    boolean hasWork() {
        return !withWork.isEmpty();
    }

    int busySlots() {
        return busySlots;
    }

    int queuedPeers() {
        return queuedPeers;
    }

    /** Sends at most one chunk, so that the lane goes on receiving. Returns whether it got anywhere. */
    boolean advance(long timeNs) {
        nowNs = timeNs;
        boolean advanced = takeTurns();
        busySlots = SlotBank.SLOTS - freeSlots.size();
        queuedPeers = withWork.size();
        return advanced;
    }

    private boolean takeTurns() {
        checkDeadlines();
        if (isReplacementDue) {
            port.replace(nowNs);
            onEndpointGone();
        }
        for (int turns = withWork.size(); turns > 0; turns--) {
            Destination destination = withWork.remove();
            boolean advanced = advance(destination);
            if (destination.hasWork()) {
                withWork.add(destination);
            }
            if (advanced) {
                return true;
            }
        }
        return false;
    }

    private void checkDeadlines() {
        for (Parcel parcel : parcelsByTag) {
            if (parcel != null && nowNs - parcel.sinceNs() > Suspicion.STALL_NS) {
                if (parcel.equals(parcel.destination().unposted)) {
                    failUnposted(parcel, "no connection within 2 s. Is its fabric port reachable?");
                } else if (isRdma) {
                    onFailed(parcel.slot().tag(), "no answer for 2 s");
                } else {
                    onClogged.run();
                }
            }
        }
    }

    private boolean advance(Destination destination) {
        if (destination.unposted != null) {
            return post(destination.unposted);
        }
        if (!(destination.waiting.peek() instanceof Turn turn)) {
            return false;
        }
        boolean isResting = turn.route().suspicion().nsSinceFailure(nowNs) < Suspicion.REST_NS;
        if (!isResting && getReady() instanceof String obstacle) {
            blame(destination, turn, obstacle);
            return true;
        }
        if (isResting || destination.slots == SLOTS_PER_DESTINATION || freeSlots.isEmpty()) {
            return destination.waiting.removeIf(other -> other.outbound().isOver());
        }
        destination.waiting.remove();
        if (turn.outbound().pack(turn.route(), freeSlots.element(), bank.staging()) instanceof Outbound.Packed packed) {
            destination.waiting.add(turn);
            destination.slots++;
            Parcel parcel = new Parcel(destination, turn, freeSlots.pop(), packed, nowNs);
            parcelsByTag[parcel.slot().tag()] = parcel;
            post(parcel);
        }
        return true;
    }

    /** Returns false if the parcel has to wait. */
    private boolean post(Parcel parcel) {
        Destination destination = parcel.destination();
        Slot slot = parcel.slot();
        destination.unposted = null;
        if (parcel.turn().outbound().isOver() || !(port.endpoint() instanceof Endpoint endpoint)) {
            giveBack(parcel);
            return true;
        }
        try {
            if (destination.peer == UNRESOLVED) {
                destination.peer = endpoint.resolve(parcel.turn().route().address());
            }
            if (!endpoint.trySend(parcel.packed().message(), slot.descriptor(), destination.peer, slot.tag())) {
                destination.unposted = parcel;
                return false;
            }
            parcelsByTag[slot.tag()] = parcel.postedAt(nowNs);
        } catch (FabricException e) {
            failUnposted(parcel, String.valueOf(e.getMessage()));
        }
        return true;
    }

    @Override
    public void onCompleted(int tag, int lengthBytes) {
        if (parcelsByTag[tag] instanceof Parcel parcel) {
            counters.packedBytes().add(parcel.packed().chunk().sizeBytes());
            parcel.turn().route().suspicion().onSuccess();
            parcel.turn().outbound().onSent();
            recycle(parcel);
        }
    }

    @Override
    public void onFailed(int tag, String cause) {
        if (parcelsByTag[tag] instanceof Parcel parcel) {
            blame(parcel.destination(), parcel.turn(), cause);
            isReplacementDue = isRdma;
            if (!isRdma) {
                giveBack(parcel);
            }
        }
    }

    /** Every chunk on it goes back to its flow. */
    void onEndpointGone() {
        isReplacementDue = false;
        isBankStale = true;
        for (Parcel parcel : parcelsByTag) {
            if (parcel != null) {
                giveBack(parcel);
            }
        }
        for (Destination destination : destinations.values()) {
            destination.peer = UNRESOLVED;
            destination.unposted = null;
        }
    }

    private void failUnposted(Parcel parcel, String cause) {
        parcel.destination().unposted = null;
        blame(parcel.destination(), parcel.turn(), cause);
        giveBack(parcel);
    }

    private void blame(Destination destination, Turn turn, String cause) {
        Route route = turn.route();
        if (route.suspicion()
                .onFailure("on %s: %s".formatted(route.lane().nic(), cause), Suspicion.FIRST_PENALTY_NS, nowNs)) {
            counters.failures().increment();
            log.warn(
                    "Sending failed {}. Any other route is preferred.",
                    route.suspicion().cause());
        }
        turn.outbound().leave(route, nowNs);
        destination.waiting.forEach(other -> other.outbound().leave(other.route(), nowNs));
        destination.waiting.clear();
    }

    private void giveBack(Parcel parcel) {
        recycle(parcel);
        parcel.turn().outbound().giveBack(parcel.packed().chunk());
    }

    private void recycle(Parcel parcel) {
        parcelsByTag[parcel.slot().tag()] = null;
        parcel.destination().slots--;
        freeSlots.push(parcel.slot());
    }

    /** Its endpoint has closed. */
    @Override
    public void close() {
        bank.close();
    }
}
