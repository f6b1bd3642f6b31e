package io.kvferry.transfer;

import io.kvferry.path.Transport;
import io.kvferry.peer.Addresses;
import io.kvferry.peer.Addresses.Source;
import io.kvferry.peer.ClusterKey;
import io.kvferry.peer.Link;
import io.kvferry.peer.Wire;
import io.kvferry.pool.Code;
import io.kvferry.pool.Ids;
import io.kvferry.pool.Pool;
import io.kvferry.pool.Pools;
import io.kvferry.pool.Problem;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * One sidecar's state, in both roles. Any thread may call it: each call checks what it can, and is then carried out on
 * the conductor. A call either throws a {@link Problem} or returns a future that may fail with one.
 */
public final class Node {
    private final String id;
    private final ClusterKey key;
    private final Addresses addresses;
    private final Timeline timeline;
    private final Pools pools = new Pools();
    private final EventLog events;
    private final Prefill prefill;
    private final Decode decode;

    public Node(String id, ClusterKey key, Transport transport, Wire.Dialer dialer, Timeline timeline) {
        this.id = id;
        this.key = key;
        this.addresses = new Addresses(key);
        this.timeline = timeline;
        events = new EventLog(id, timeline);
        Kit kit = new Kit(transport, timeline, new Partners());
        prefill = new Prefill(pools, kit, events);
        decode = new Decode(pools, kit, events, key, dialer);
    }

    public String id() {
        return id;
    }

    public CompletableFuture<OfferStatus> offer(String offerId, OfferSpec spec, int waitMs) {
        String fingerprint = spec.fingerprint();
        return thenAwait(prefill.offers(), offerId, waitMs, () -> prefill.offer(offerId, spec, fingerprint));
    }

    public CompletableFuture<OfferStatus> growOffer(String offerId, OfferSpec.Growth growth, int waitMs) {
        return thenAwait(prefill.offers(), offerId, waitMs, () -> prefill.grow(offerId, growth));
    }

    public CompletableFuture<OfferStatus> offerStatus(String offerId, int waitMs) {
        return thenAwait(prefill.offers(), offerId, waitMs, () -> {});
    }

    public CompletableFuture<OfferStatus> cancelOffer(String offerId, int waitMs) {
        return thenAwait(prefill.offers(), offerId, waitMs, () -> prefill.cancel(offerId));
    }

    public CompletableFuture<PullStatus> pull(String pullId, PullSpec spec, int waitMs) {
        List<Source> sources = parse(spec.sources());
        String fingerprint = spec.fingerprint();
        return thenAwait(decode.pulls(), pullId, waitMs, () -> decode.pull(pullId, spec, sources, fingerprint));
    }

    public CompletableFuture<PullStatus> pullStatus(String pullId, int waitMs) {
        return thenAwait(decode.pulls(), pullId, waitMs, () -> {});
    }

    public CompletableFuture<PullStatus> cancelPull(String pullId, int waitMs) {
        return thenAwait(decode.pulls(), pullId, waitMs, () -> decode.pulls().cancel(pullId));
    }

    /** The results are in the order of the sources. */
    public CompletableFuture<List<Renewal>> renew(List<String> sources, int leaseMs) {
        Problem.requireRange("the number of sources", sources.size(), 0, Limits.MAX_RENEWAL_SOURCES);
        Problem.requireRange("lease_ms", leaseMs, 1, Limits.MAX_DURATION_MS);
        List<Source> parsed = parse(sources);
        return conductAndAwait(() -> decode.renew(parsed, leaseMs));
    }

    public CompletableFuture<Events> events(@Nullable String pool, @Nullable String cursor, int waitMs) {
        Waiters.requireValid(waitMs);
        return conductAndAwait(() -> events.read(pool == null ? null : pools.get(pool), cursor, waitMs));
    }

    /** Serves a connection that a peer opened. {@code connect} is called on the conductor. */
    public void accept(Function<Wire.Listener, Wire> connect) {
        timeline.execute(() -> Link.accept(id, key, connect, prefill, timeline.conductor()));
    }

    public CompletableFuture<Pool> pool(String nameOrAddress) {
        return conduct(() -> pools.get(nameOrAddress));
    }

    public CompletableFuture<List<Pool>> pools() {
        return conduct(pools::all);
    }

    CompletableFuture<Optional<Pool>> findPool(String name) {
        return conduct(() -> pools.find(name));
    }

    CompletableFuture<Pool> addPool(Pool pool) {
        return conduct(() -> {
            pools.add(pool);
            return pool;
        });
    }

    CompletableFuture<Void> growPool(Pool pool, Pool.Growth growth) {
        return CompletableFuture.runAsync(() -> pool.grow(growth), timeline.conductor());
    }

    CompletableFuture<Pool> removeIdlePool(String nameOrAddress) {
        return conduct(() -> {
            Pool pool = pools.get(nameOrAddress);
            if (pool.origin() instanceof Pool.Attached) {
                throw new Problem(Code.POOL_IN_USE, "pool %s ends when its engine detaches".formatted(pool.name()));
            }
            int offers = prefill.offers().liveIn(pool).size();
            int pulls = decode.pulls().liveIn(pool).size();
            if (offers + pulls > 0) {
                throw new Problem(
                        Code.POOL_IN_USE,
                        "pool %s has %s held offers and %s running pulls".formatted(pool.name(), offers, pulls));
            }
            return remove(pool);
        });
    }

    /** Cancels the pool's offers and fails its pulls. */
    CompletableFuture<Pool> removePool(Pool pool) {
        return conduct(() -> remove(pool));
    }

    private Pool remove(Pool pool) {
        Failure cause = new Failure(Code.POOL_CLOSED, "pool %s has closed".formatted(pool.name()));
        pools.remove(pool);
        prefill.onPoolClosed(pool, cause);
        decode.onPoolClosed(pool, cause);
        events.onPoolClosed(pool);
        return pool;
    }

    private List<Source> parse(List<String> sources) {
        List<Source> parsed = new ArrayList<>();
        for (String text : sources) {
            String name = "sources[" + parsed.size() + "] ";
            try {
                parsed.add(addresses.parse(text));
            } catch (IllegalArgumentException e) {
                throw new Problem(Code.INVALID_SOURCE, name + e.getMessage());
            }
            if (!Ids.isValid(parsed.getLast().offer().offerId())) {
                throw new Problem(Code.INVALID_SOURCE, name + "does not end in a valid offer id");
            }
        }
        return parsed;
    }

    private <S> CompletableFuture<S> thenAwait(Ledger<?, S> ledger, String transferId, int waitMs, Runnable change) {
        Ids.require("an id", transferId);
        Waiters.requireValid(waitMs);
        return conductAndAwait(() -> {
            change.run();
            return ledger.await(transferId, waitMs);
        });
    }

    private <T> CompletableFuture<T> conductAndAwait(Supplier<CompletableFuture<T>> call) {
        return CompletableFuture.completedFuture(call).thenComposeAsync(Supplier::get, timeline.conductor());
    }

    private <T> CompletableFuture<T> conduct(Supplier<T> call) {
        return CompletableFuture.supplyAsync(call, timeline.conductor());
    }
}
