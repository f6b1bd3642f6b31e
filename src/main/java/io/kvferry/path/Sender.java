package io.kvferry.path;

import io.kvferry.fabric.Endpoint;
import io.kvferry.fabric.FabricException;
import io.kvferry.memory.Staging;
import io.kvferry.path.Outbound.Route;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * A lane's sending half. Each remote endpoint has its own queue and its own quota of slots, so that a stalled one delays
 * no other. Endpoints take turns, and so do the flows to each.
 */
final class Sender {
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

    private static final class Parcel {
        final Destination destination;
        final Turn turn;
        final Slot slot;
        final Outbound.Packed packed;
        final long packedAtNs;
        /** Its chunk is another route's by now, though the provider may still hold its slot. */
        boolean isRerouted;

        Parcel(Destination destination, Turn turn, Slot slot, Outbound.Packed packed, long packedAtNs) {
            this.destination = destination;
            this.turn = turn;
            this.slot = slot;
            this.packed = packed;
            this.packedAtNs = packedAtNs;
        }
    }

    private final Endpoint endpoint;
    private final Staging staging;
    private final Traffic.Counters counters;
    /** A stack: the slot that came back last is still in the cache. */
    private final Deque<Slot> freeSlots;

    private final @Nullable Parcel[] parcelsByTag;
    private final Map<String, Destination> destinations = new HashMap<>();
    private final Deque<Destination> withWork = new ArrayDeque<>();
    private long nowNs;

    /** The slots' tags count from 0. */
    Sender(Endpoint endpoint, Staging staging, List<Slot> slots, Traffic.Counters counters) {
        this.endpoint = endpoint;
        this.staging = staging;
        this.counters = counters;
        this.freeSlots = new ArrayDeque<>(slots);
        this.parcelsByTag = new Parcel[slots.size()];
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

    /** Sends at most one chunk, so that the lane goes on receiving. Returns whether it got anywhere. */
    boolean advance(long timeNs) {
        nowNs = timeNs;
        for (Parcel parcel : parcelsByTag) {
            if (parcel != null && nowNs - parcel.packedAtNs > Suspicion.STALL_NS) {
                onStalled(parcel);
            }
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

    private boolean advance(Destination destination) {
        if (destination.unposted != null) {
            return post(destination.unposted);
        }
        if (destination.slots == SLOTS_PER_DESTINATION || freeSlots.isEmpty()) {
            return destination.waiting.removeIf(turn -> turn.outbound().flow().isOver());
        }
        if (destination.waiting.poll() instanceof Turn turn
                && turn.outbound().pack(turn.route(), freeSlots.element(), staging) instanceof Outbound.Packed packed) {
            destination.waiting.add(turn);
            destination.slots++;
            Parcel parcel = new Parcel(destination, turn, freeSlots.pop(), packed, nowNs);
            parcelsByTag[parcel.slot.tag()] = parcel;
            post(parcel);
        }
        return true;
    }

    /** Returns false if the parcel has to wait. */
    private boolean post(Parcel parcel) {
        Destination destination = parcel.destination;
        destination.unposted = null;
        try {
            if (destination.peer == UNRESOLVED) {
                destination.peer = endpoint.resolve(parcel.turn.route().address());
            }
            if (parcel.isRerouted || parcel.turn.outbound().flow().isOver()) {
                recycle(parcel);
            } else if (!endpoint.trySend(
                    parcel.packed.message(), parcel.slot.descriptor(), destination.peer, parcel.slot.tag())) {
                if (nowNs - parcel.packedAtNs < TimeUnit.SECONDS.toNanos(Suspicion.GIVE_UP_S)) {
                    destination.unposted = parcel;
                    return false;
                }
                fail(parcel, "no connection within %s s. Is its fabric port reachable?".formatted(Suspicion.GIVE_UP_S));
            }
        } catch (FabricException e) {
            fail(parcel, String.valueOf(e.getMessage()));
        }
        return true;
    }

    /** @param failure null for a message that was sent */
    void onCompleted(int tag, @Nullable String failure) {
        if (parcelsByTag[tag] instanceof Parcel parcel) {
            if (failure != null) {
                fail(parcel, failure);
                return;
            }
            counters.packedBytes().add(parcel.packed.piece().chunk().sizeBytes());
            parcel.turn.route().suspicion().onSuccess();
            recycle(parcel);
        }
    }

    /** Every flow that can do without this destination does. */
    private void onStalled(Parcel parcel) {
        Turn own = parcel.turn;
        if (!parcel.isRerouted && own.outbound().leaveIfPossible(own.route(), parcel.packed.piece())) {
            parcel.isRerouted = true;
            blame(own.route(), "a chunk has not been taken for 2 s");
        }
        parcel.destination.waiting.removeIf(turn -> turn.outbound().leaveIfPossible(turn.route(), null));
    }

    private void fail(Parcel parcel, String cause) {
        if (!parcel.isRerouted) {
            blame(parcel.turn.route(), cause);
            parcel.turn.outbound().leave(parcel.turn.route(), parcel.packed.piece(), cause);
        }
        recycle(parcel);
    }

    private void blame(Route route, String cause) {
        if (route.suspicion().onFailure(nowNs)) {
            counters.failures().increment();
            log.warn("Sending on {} failed: {}", route.lane().nic(), cause);
        }
    }

    /** The endpoint is of no more use, so it does not matter that it still holds slots. */
    void abandonAll(String cause, long timeNs) {
        nowNs = timeNs;
        for (Parcel parcel : parcelsByTag) {
            if (parcel != null) {
                fail(parcel, cause);
            }
        }
        for (Destination destination : new ArrayList<>(withWork)) {
            destination.waiting.forEach(turn -> turn.outbound().leave(turn.route(), null, cause));
        }
        withWork.clear();
        destinations.clear();
    }

    private void recycle(Parcel parcel) {
        parcelsByTag[parcel.slot.tag()] = null;
        parcel.destination.slots--;
        freeSlots.push(parcel.slot);
    }
}
