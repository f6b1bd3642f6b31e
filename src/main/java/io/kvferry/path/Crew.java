package io.kvferry.path;

import io.kvferry.fabric.Domain;
import io.kvferry.fabric.Endpoint;
import java.util.ArrayDeque;
import java.util.Comparator;
import java.util.Deque;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The NICs that serve one device, and the one thread that owns their endpoints. Flows take turns on each rail. */
final class Crew implements Worker.Duty, Rail.Observer, AutoCloseable {
    private static final Logger log = LoggerFactory.getLogger(Crew.class);
    private static final long CHORES_NS = TimeUnit.MICROSECONDS.toNanos(200);

    private final Traffic traffic;
    private final List<Rail> rails;
    private final List<Outlet> outlets;
    private final Deque<DirectFlow> flows = new ArrayDeque<>();
    private final Worker worker;
    private long nowNs;
    private long lastChoresNs;

    Crew(String name, List<Domain> domains, Means means) {
        traffic = means.traffic();
        worker = means.threads().newWorker(name, this, 2 * domains.size());
        rails = domains.stream().map(domain -> new Rail(domain, traffic, this)).toList();
        outlets = domains.stream().map(domain -> new Outlet(domain, traffic)).toList();
        lastChoresNs = means.threads().nowNs();
        worker.start();
    }

    /** Any thread may ask. */
    List<String> readingAddresses() {
        return Port.endpointsOf(rails.stream().map(Rail::port)).stream()
                .map(Endpoint::address)
                .toList();
    }

    /** Any thread may ask. */
    Optional<String> outletAddress(int rail) {
        return outlets.get(rail).address();
    }

    /** Every reader may come to any outlet, since its usual one may fail. */
    CompletableFuture<Void> admit(List<String> readers) {
        return CompletableFuture.runAsync(() -> outlets.forEach(outlet -> readers.forEach(outlet::admit)), worker);
    }

    void add(DirectFlow flow) {
        worker.execute(() -> flows.add(flow));
    }

    @Override
    public boolean step(long timeNs) {
        nowNs = timeNs;
        boolean advanced = false;
        for (int index = 0; index < rails.size(); index++) {
            advanced |= rails.get(index).poll(nowNs);
            advanced |= feed(index);
        }
        if (!advanced || nowNs - lastChoresNs > CHORES_NS) {
            outlets.forEach(outlet -> outlet.poll(nowNs));
        }
        if (nowNs - lastChoresNs > CHORES_NS) {
            lastChoresNs = nowNs;
            doChores();
        }
        return advanced;
    }

    /** Gives the rail one batch, from the first flow that can use it. That flow then goes last. */
    private boolean feed(int index) {
        Rail rail = rails.get(index);
        for (int turns = flows.size(); turns > 0 && rail.hasRoom(); turns--) {
            DirectFlow flow = flows.remove();
            if (!flow.isOver()) {
                flows.add(flow);
                if (flow.hasUntaken()
                        && remoteFor(flow, index) instanceof DirectFlow.Remote remote
                        && rail.start(flow, flow.locals.get(index), remote)) {
                    return true;
                }
            }
        }
        return false;
    }

    /**
     * Rails pair off with the source's NICs in order, which is how rail-optimised networks are cabled. A failure does
     * not say which end is at fault, so the rail moves on to the source's next NIC. A suspect route is used only by a
     * flow that has no other.
     */
    private DirectFlow.@Nullable Remote remoteFor(DirectFlow flow, int index) {
        DirectFlow.Remote restedLongest = null;
        long longestRestNs = 0;
        long shortestRestNs = Long.MAX_VALUE;
        for (int shift = 0; shift < flow.remotes.size(); shift++) {
            DirectFlow.Remote remote = flow.remotes.get((index + shift) % flow.remotes.size());
            Suspicion suspicion = rails.get(index).routeTo(remote.address()).suspicion;
            if (!suspicion.holdsAt(nowNs)) {
                return remote;
            }
            long restNs = suspicion.nsSinceFailure(nowNs);
            restedLongest = restNs >= longestRestNs ? remote : restedLongest;
            longestRestNs = Math.max(longestRestNs, restNs);
            shortestRestNs = Math.min(shortestRestNs, restNs);
        }
        return shortestRestNs < Suspicion.REST_NS || hasSoundRoute(flow) ? null : restedLongest;
    }

    private boolean hasSoundRoute(DirectFlow flow) {
        for (Rail rail : rails) {
            for (DirectFlow.Remote remote : flow.remotes) {
                if (rail.port().endpoint() != null
                        && !rail.routeTo(remote.address()).suspicion.holdsAt(nowNs)) {
                    return true;
                }
            }
        }
        return false;
    }

    private void doChores() {
        rails.forEach(Rail::checkDeadlines);
        flows.removeIf(DirectFlow::isOver);
        for (DirectFlow flow : flows) {
            if (!hasSoundRoute(flow)) {
                flow.onStranded(lastFailureOf(flow), nowNs);
            }
        }
    }

    private String lastFailureOf(DirectFlow flow) {
        Rail first = rails.getFirst();
        return rails.stream()
                .filter(rail -> rail.port().endpoint() != null)
                .flatMap(rail -> flow.remotes.stream().map(remote -> rail.routeTo(remote.address()).suspicion))
                .min(Comparator.comparingLong(suspicion -> suspicion.nsSinceFailure(nowNs)))
                .map(Suspicion::cause)
                .orElse("on %s: %s".formatted(first.domain().nic(), first.port().outage()));
    }

    @Override
    public void onRouteFailed(Rail rail, ReadRoute route, String cause) {
        long penaltyNs = route.isStalled(nowNs) ? Suspicion.FIRST_PENALTY_NS : Suspicion.FIRST_READ_ERROR_PENALTY_NS;
        if (route.suspicion.onFailure("on %s: %s".formatted(rail.domain().nic(), cause), penaltyNs, nowNs)) {
            traffic.of(rail.domain().nic()).failures().increment();
            log.warn("Reading failed {}. Other routes are preferred.", route.suspicion.cause());
        }
    }

    @Override
    public void onUnexpected(RuntimeException cause, long timeNs) {
        flows.forEach(flow -> flow.fail(cause));
        rails.forEach(rail -> rail.abandon(cause.toString()));
    }

    @Override
    public boolean isInMidTransfer() {
        return !flows.isEmpty() || rails.stream().anyMatch(Rail::isBusy);
    }

    @Override
    public boolean hasRetries() {
        return isInMidTransfer();
    }

    @Override
    public List<Endpoint> endpoints() {
        return Port.endpointsOf(ports());
    }

    private Stream<Port> ports() {
        return Stream.concat(rails.stream().map(Rail::port), outlets.stream().map(Outlet::port));
    }

    /** All flows have stopped by now. */
    @Override
    public void close() {
        worker.close();
        ports().forEach(Port::close);
    }
}
