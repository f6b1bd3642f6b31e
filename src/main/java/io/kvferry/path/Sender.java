package io.kvferry.path;

import io.kvferry.fabric.Endpoint;
import io.kvferry.fabric.FabricException;
import io.kvferry.memory.Staging;
import io.kvferry.pool.Code;
import io.kvferry.pool.Problem;
import java.lang.foreign.MemorySegment;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * A lane's sending half. Each remote endpoint has its own queue and its own quota of slots, so that a stalled one delays
 * no other. Endpoints take turns, and so do the flows to each.
 */
final class Sender {
    private static final int SLOTS_PER_DESTINATION = 2;
    private static final int CONNECT_TIMEOUT_S = 10;

    private static final class Destination {
        final long peer;
        final Deque<Outbound> flows = new ArrayDeque<>();
        int slots;
        /** Packed, but not yet taken by the provider. */
        @Nullable
        Parcel unposted;

        Destination(long peer) {
            this.peer = peer;
        }

        boolean hasWork() {
            return unposted != null || !flows.isEmpty();
        }
    }

    private record Parcel(
            Destination destination, PackedFlow flow, Slot slot, MemorySegment message, long packedAtNs) {}

    private final Endpoint endpoint;
    private final Staging staging;
    /** A stack: the slot that came back last is still in the cache. */
    private final Deque<Slot> freeSlots;

    private final @Nullable Parcel[] postedByTag;
    private final Map<String, Destination> destinations = new HashMap<>();
    private final Deque<Destination> withWork = new ArrayDeque<>();

    /** The slots' tags count from 0. */
    Sender(Endpoint endpoint, Staging staging, List<Slot> slots) {
        this.endpoint = endpoint;
        this.staging = staging;
        this.freeSlots = new ArrayDeque<>(slots);
        this.postedByTag = new Parcel[slots.size()];
    }

    void add(Outbound outbound, String address) {
        try {
            Destination destination =
                    destinations.computeIfAbsent(address, _ -> new Destination(endpoint.resolve(address)));
            if (!destination.hasWork()) {
                withWork.add(destination);
            }
            destination.flows.add(outbound);
        } catch (FabricException | IllegalArgumentException e) {
            outbound.flow().fail(e);
        }
    }

    /** Whether there is something to try again that no completion may announce. */
    boolean hasWork() {
        return !withWork.isEmpty();
    }

    /** Sends at most one chunk, so that the lane goes on receiving. Returns whether it got anywhere. */
    boolean advance(long nowNs) {
        for (int turns = withWork.size(); turns > 0; turns--) {
            Destination destination = withWork.remove();
            boolean advanced = advance(destination, nowNs);
            if (destination.hasWork()) {
                withWork.add(destination);
            }
            if (advanced) {
                return true;
            }
        }
        return false;
    }

    private boolean advance(Destination destination, long nowNs) {
        if (destination.unposted != null) {
            return post(destination.unposted, nowNs);
        }
        if (destination.slots == SLOTS_PER_DESTINATION || freeSlots.isEmpty()) {
            return destination.flows.removeIf(outbound -> outbound.flow().isOver());
        }
        Outbound outbound = destination.flows.remove();
        MemorySegment message = outbound.pack(freeSlots.element(), staging);
        if (message != null) {
            destination.flows.add(outbound);
            destination.slots++;
            post(new Parcel(destination, outbound.flow(), freeSlots.pop(), message, nowNs), nowNs);
        }
        return true;
    }

    /** Returns false if the parcel has to wait. */
    private boolean post(Parcel parcel, long nowNs) {
        Destination destination = parcel.destination();
        destination.unposted = null;
        try {
            if (parcel.flow().isOver()) {
                recycle(parcel);
            } else if (endpoint.trySend(
                    parcel.message(), destination.peer, parcel.slot().tag())) {
                postedByTag[parcel.slot().tag()] = parcel;
            } else if (nowNs - parcel.packedAtNs() < TimeUnit.SECONDS.toNanos(CONNECT_TIMEOUT_S)) {
                destination.unposted = parcel;
                return false;
            } else {
                fail(parcel, "no connection within %s s. Is its fabric port reachable?".formatted(CONNECT_TIMEOUT_S));
            }
        } catch (FabricException e) {
            fail(parcel, String.valueOf(e.getMessage()));
        }
        return true;
    }

    /** @param failure null for a message that was sent */
    void onCompleted(int tag, @Nullable String failure) {
        Parcel parcel = postedByTag[tag];
        postedByTag[tag] = null;
        if (parcel != null && failure != null) {
            fail(parcel, failure);
        } else if (parcel != null) {
            recycle(parcel);
        }
    }

    private void fail(Parcel parcel, String cause) {
        parcel.flow().fail(new Problem(Code.FABRIC_FAILED, "cannot send to the decode node: " + cause));
        recycle(parcel);
    }

    private void recycle(Parcel parcel) {
        parcel.destination().slots--;
        freeSlots.push(parcel.slot());
    }
}
