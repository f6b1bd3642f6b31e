package io.kvferry.path;

import io.kvferry.fabric.Domain;
import io.kvferry.fabric.Endpoint;
import io.kvferry.fabric.FabricException;
import io.kvferry.fabric.ReadList;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * One NIC's reading endpoint, and the batches on it.
 *
 * <p>All trouble has one cure. A posted read cannot be cancelled, and on verbs one error breaks its whole connection,
 * so the rail closes its endpoint and opens another. After that no read can land, and every batch goes back to its
 * flow.
 */
final class Rail implements Endpoint.Completions {
    interface Observer {
        void onRouteFailed(Rail rail, ReadRoute route, String cause);
    }

    private record Fault(@Nullable Batch culprit, String cause) {}

    private static final int MAX_BATCHES = 32;
    private static final int MAX_ROUTES = 4096;
    private static final long DRAIN_NS = TimeUnit.MILLISECONDS.toNanos(500);

    private final Domain domain;
    private final Traffic.Counters counters;
    private final Observer observer;
    private final Port port;
    private final Map<String, ReadRoute> routes = new HashMap<>();
    private final @Nullable Batch[] batchesByTag = new Batch[MAX_BATCHES];
    private final List<ReadList> readListsByTag =
            IntStream.range(0, MAX_BATCHES).mapToObj(_ -> new ReadList()).toList();
    private final Deque<Integer> freeTags =
            new ArrayDeque<>(IntStream.range(0, MAX_BATCHES).boxed().toList());
    private final Deque<Batch> partlyPosted = new ArrayDeque<>();
    private int readsInFlight;
    private @Nullable Fault fault;
    private long nowNs;

    Rail(Domain domain, Traffic traffic, Observer observer) {
        this.domain = domain;
        this.observer = observer;
        counters = traffic.of(domain.nic());
        port = new Port(domain, traffic);
    }

    Domain domain() {
        return domain;
    }

    Port port() {
        return port;
    }

    ReadRoute routeTo(String address) {
        return routes.computeIfAbsent(address, ReadRoute::new);
    }

    /** Collects completions, and posts what was left over. Returns whether it got anywhere. */
    boolean poll(long timeNs) {
        nowNs = timeNs;
        if (!(port.endpoint() instanceof Endpoint endpoint)) {
            return false;
        }
        boolean advanced = false;
        try {
            advanced = endpoint.poll(this) > 0;
        } catch (FabricException e) {
            fault = new Fault(null, String.valueOf(e.getMessage()));
        }
        for (int turns = partlyPosted.size(); turns > 0 && fault == null; turns--) {
            advanced |= post(partlyPosted.remove(), endpoint);
        }
        return recover() || advanced;
    }

    boolean hasRoom() {
        return port.endpoint() instanceof Endpoint endpoint && readsInFlight < endpoint.depth() && !freeTags.isEmpty();
    }

    /** Starts the flow's next batch, if the route has room. The rail {@linkplain #hasRoom has}. */
    boolean start(DirectFlow flow, RegionMap local, DirectFlow.Remote remote) {
        ReadRoute route = routeTo(remote.address());
        if (!route.hasRoom()
                || !(port.endpoint() instanceof Endpoint endpoint)
                || (domain.mode().needsIntroductions() && !flow.isKnownBy(endpoint.address()))) {
            return false;
        }
        int tag = freeTags.element();
        Batch batch = new Batch(tag, readListsByTag.get(tag), flow, route, local, remote.regions());
        if (!flow.fill(batch)) {
            return false;
        }
        batchesByTag[freeTags.pop()] = batch;
        route.onBatchTaken();
        boolean advanced = post(batch, endpoint);
        return recover() || advanced;
    }

    private boolean post(Batch batch, Endpoint endpoint) {
        ReadRoute route = batch.route;
        if (batch.flow.isOver()) {
            settleIfDrained(batch);
            return true;
        }
        if (readsInFlight == endpoint.depth()) {
            partlyPosted.add(batch);
            return false;
        }
        int posted;
        try {
            posted = route.post(batch, endpoint, nowNs);
        } catch (FabricException e) {
            fault = new Fault(batch, String.valueOf(e.getMessage()));
            return true;
        }
        batch.posted += posted;
        readsInFlight += posted;
        if (batch.posted == 0 && route.isIdle()) {
            // It is still connecting, or never will. Another rail can take these fragments meanwhile.
            settle(batch);
            if (route.isStalled(nowNs)) {
                blame(route, "no connection within 2 s. Is the source's NIC up and reachable?");
                route.startOver();
            }
        } else if (!batch.isPosted()) {
            partlyPosted.add(batch);
        }
        return posted > 0;
    }

    @Override
    public void onCompleted(int tag, int lengthBytes) {
        if (batchesByTag[tag] instanceof Batch batch) {
            readsInFlight--;
            batch.route.onReadCompleted(nowNs);
            if (++batch.completed == batch.reads.size()) {
                counters.reads().add(batch.completed);
                counters.readBytes().add(batch.sizeBytes);
                batch.route.suspicion.onSuccess();
                settle(batch);
            } else if (batch.inFlight() == 0 && batch.flow.isOver()) {
                settleIfDrained(batch);
            }
        }
    }

    @Override
    public void onFailed(int tag, String cause) {
        fault = fault == null ? new Fault(batchesByTag[tag], cause) : fault;
    }

    /** Finds routes that have gone silent, and reads that keep a stopped flow from its final state. */
    void checkDeadlines() {
        port.reopenIfDue(nowNs);
        for (Batch batch : batchesByTag) {
            if (batch != null && batch.inFlight() > 0 && batch.flow.isOver()) {
                batch.overSinceNs = Math.min(batch.overSinceNs, nowNs);
            }
            if (batch != null && batch.route.isStalled(nowNs)) {
                fault = new Fault(batch, "no answer for 2 s");
            } else if (batch != null && batch.overSinceNs < nowNs - DRAIN_NS && fault == null) {
                fault = new Fault(batch, "a stopped pull's reads did not drain");
            }
        }
        if (freeTags.size() == MAX_BATCHES && routes.size() > MAX_ROUTES) {
            // Most are to peers that have gone, and only closing the endpoint frees what the provider keeps for them.
            routes.clear();
            port.replace(nowNs);
        }
        recover();
    }

    /** For a failure that no batch can be blamed for. */
    void abandon(String cause) {
        fault = new Fault(null, cause);
        recover();
    }

    private boolean recover() {
        if (!(fault instanceof Fault(Batch culprit, String cause))) {
            return false;
        }
        fault = null;
        // A stopped flow's source may have let its memory go, which is no fault of the route.
        if (culprit != null && (!culprit.flow.isOver() || culprit.route.isStalled(nowNs))) {
            blame(culprit.route, cause);
        }
        partlyPosted.clear();
        if (culprit == null ? port.closeUntilLater(cause, nowNs) : port.replace(nowNs)) {
            for (Batch batch : batchesByTag) {
                if (batch != null) {
                    settle(batch);
                }
            }
        }
        readsInFlight = 0;
        routes.values().forEach(ReadRoute::onEndpointReplaced);
        return true;
    }

    private void blame(ReadRoute route, String cause) {
        observer.onRouteFailed(this, route, cause);
    }

    private void settleIfDrained(Batch batch) {
        if (batch.inFlight() == 0) {
            partlyPosted.remove(batch);
            settle(batch);
        }
    }

    private void settle(Batch batch) {
        batchesByTag[batch.tag] = null;
        freeTags.push(batch.tag);
        batch.route.onBatchSettled();
        batch.flow.settle(batch);
    }

    boolean isBusy() {
        return freeTags.size() < MAX_BATCHES;
    }
}
