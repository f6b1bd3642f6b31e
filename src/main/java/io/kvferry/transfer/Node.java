package io.kvferry.transfer;

import io.kvferry.path.Neighbours;
import io.kvferry.path.Transport;
import io.kvferry.peer.Addresses;
import io.kvferry.peer.Addresses.Source;
import io.kvferry.peer.ClusterKey;
import io.kvferry.peer.Link;
import io.kvferry.peer.Peer;
import io.kvferry.peer.Wire;
import io.kvferry.pool.Code;
import io.kvferry.pool.Ids;
import io.kvferry.pool.Pool;
import io.kvferry.pool.Pools;
import io.kvferry.pool.Problem;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.IntStream;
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
    private final Pools pools = new Pools(Addresses::withoutSignature);
    private final Quotas quotas;
    private final Calls calls;
    private final EventLog events;
    private final Prefill prefill;
    private final Decode decode;

    public Node(
            String id,
            ClusterKey key,
            Transport transport,
            Neighbours neighbours,
            Wire.Dialer dialer,
            Timeline timeline,
            Limits limits,
            Tally tally) {
        this.id = id;
        this.key = key;
        this.addresses = new Addresses(key);
        this.timeline = timeline;
        quotas = new Quotas(limits);
        calls = new Calls(timeline, quotas.waiters());
        Kit kit = new Kit(transport, neighbours, timeline, new Partners(), quotas, new Journal(tally));
        events = new EventLog(id, kit);
        prefill = new Prefill(pools, kit, events);
        decode = new Decode(pools, kit, events, key, dialer);
        key.afterEachRotation(() -> timeline.execute(() -> pools.all().forEach(events::wake)));
    }

    public String id() {
        return id;
    }

    public CompletableFuture<OfferStatus> offer(String offerId, OfferSpec spec, int waitMs) {
        String fingerprint = spec.fingerprint();
        return calls.changeAndAwait(prefill.offers(), offerId, waitMs, () -> prefill.offer(offerId, spec, fingerprint));
    }

    public CompletableFuture<OfferStatus> growOffer(String offerId, OfferSpec.Growth growth, int waitMs) {
        return calls.changeAndAwait(prefill.offers(), offerId, waitMs, () -> prefill.grow(offerId, growth));
    }

    public CompletableFuture<OfferStatus> offerStatus(String offerId, int waitMs) {
        return calls.await(prefill.offers(), offerId, waitMs);
    }

    public CompletableFuture<OfferStatus> cancelOffer(String offerId, int waitMs) {
        return calls.cancelAndAwait(prefill.offers(), offerId, waitMs, () -> prefill.cancel(offerId));
    }

    public CompletableFuture<PullStatus> pull(String pullId, PullSpec spec, int waitMs) {
        List<Source> sources = parse(spec.sources());
        String fingerprint = spec.fingerprint();
        return calls.changeAndAwait(
                decode.pulls(), pullId, waitMs, () -> decode.pull(pullId, spec, sources, fingerprint));
    }

    public CompletableFuture<PullStatus> pullStatus(String pullId, int waitMs) {
        return calls.await(decode.pulls(), pullId, waitMs);
    }

    public CompletableFuture<PullStatus> cancelPull(String pullId, int waitMs) {
        return calls.cancelAndAwait(
                decode.pulls(), pullId, waitMs, () -> decode.pulls().cancel(pullId));
    }

    /** The results are in the order of the sources. */
    public CompletableFuture<List<Renewal>> renew(List<String> sources, int leaseMs) {
        Problem.requireRange("the number of sources", sources.size(), 0, Limits.MAX_RENEWAL_SOURCES);
        Problem.requireRange("lease_ms", leaseMs, 1, Limits.MAX_DURATION_MS);
        List<Supplier<CompletableFuture<Renewal>>> requests = IntStream.range(0, sources.size())
                .mapToObj(index -> renewalOf(sources, index, leaseMs))
                .toList();
        return calls.conductAndAwait(
                () -> Renewal.all(requests.stream().map(Supplier::get).toList()));
    }

    /** A batch has the sources of many users' requests, so one that is forged must fail alone. */
    private Supplier<CompletableFuture<Renewal>> renewalOf(List<String> sources, int index, int leaseMs) {
        try {
            Source source = parse(sources, index);
            return () -> Renewal.request(source, leaseMs, decode.peers());
        } catch (Problem invalid) {
            return () -> CompletableFuture.completedFuture(new Renewal(false, Failure.of(invalid)));
        }
    }

    public CompletableFuture<Events> events(@Nullable String pool, @Nullable String cursor, int waitMs) {
        Waiters.requireValid(waitMs);
        return calls.conductAndAwait(() -> events.read(poolOrAll(pool), cursor, waitMs));
    }

    /** Serves a connection that a peer opened. {@code connect} is called on the conductor. */
    public void accept(String caller, Function<Wire.Listener, Wire> connect) {
        timeline.execute(() -> prefill.adopt(Link.accept(caller, id, key, connect, prefill, timeline.conductor())));
    }

    public CompletableFuture<Listing> listOffers(Listing.Filter filter) {
        return calls.conduct(() -> prefill.offers().list(poolOrAll(filter.pool()), filter));
    }

    public CompletableFuture<Listing> listPulls(Listing.Filter filter) {
        return calls.conduct(() -> decode.pulls().list(poolOrAll(filter.pool()), filter));
    }

    private @Nullable Pool poolOrAll(@Nullable String nameOrAddress) {
        return nameOrAddress == null ? null : pools.get(nameOrAddress);
    }

    public CompletableFuture<Census> census() {
        return calls.conduct(() -> new Census(
                currentLoad(),
                prefill.offers().holds(),
                decode.pulls().holds(),
                decode.peers().statuses()));
    }

    public CompletableFuture<Load> load() {
        return calls.conduct(this::currentLoad);
    }

    private Load currentLoad() {
        return new Load(
                prefill.offers().liveUsage(),
                decode.pulls().liveUsage(),
                prefill.offers().endedUsage(),
                decode.pulls().endedUsage(),
                quotas.sources().usage(),
                quotas.reads().usage(),
                quotas.blocks().usage(),
                quotas.poolBlocks().usage(),
                quotas.waiters().usage());
    }

    /**
     * Takes no new offers or pools. Completes, with what is left, once nothing is held or running, or after that long.
     */
    public CompletableFuture<Load> drain(long timeoutMs) {
        return calls.conductAndAwait(() -> {
            prefill.drain();
            return Drain.await(this::currentLoad, timeline, timeoutMs);
        });
    }

    /** Closes all links, and makes no more. */
    public CompletableFuture<Void> hangUp() {
        return CompletableFuture.runAsync(
                () -> {
                    prefill.hangUp();
                    decode.peers().close();
                },
                timeline.conductor());
    }

    public Pool.Identity newIdentity(String poolName, Peer self) {
        return new Pool.Identity(poolName, Addresses.newPoolId(self), addresses::addressOf);
    }

    public CompletableFuture<Pool> pool(String nameOrAddress) {
        return calls.conduct(() -> pools.get(nameOrAddress));
    }

    public CompletableFuture<List<Pool>> pools() {
        return calls.conduct(pools::all);
    }

    CompletableFuture<Optional<Pool>> findPool(String name) {
        return calls.conduct(() -> pools.find(name));
    }

    public CompletableFuture<Pool> addPool(Pool pool) {
        return calls.conduct(() -> {
            prefill.requireNotDraining();
            quotas.poolBlocks().requireRoomFor(pool.declared().blocks());
            pools.add(pool);
            quotas.poolBlocks().take(pool.declared().blocks());
            return pool;
        });
    }

    CompletableFuture<Void> growPool(Pool pool, Pool.Growth growth) {
        return CompletableFuture.runAsync(
                () -> {
                    quotas.poolBlocks()
                            .take(growth.declared().blocks() - pool.declared().blocks());
                    pool.grow(growth);
                },
                timeline.conductor());
    }

    CompletableFuture<Pool> removeIdlePool(String nameOrAddress) {
        return calls.conduct(() -> {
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
    public CompletableFuture<Pool> removePool(Pool pool) {
        return calls.conduct(() -> remove(pool));
    }

    private Pool remove(Pool pool) {
        Failure cause = new Failure(Code.POOL_CLOSED, "pool %s has closed".formatted(pool.name()));
        if (pools.remove(pool)) {
            quotas.poolBlocks().giveBack(pool.declared().blocks());
        }
        prefill.onPoolClosed(pool, cause);
        decode.onPoolClosed(pool, cause);
        events.wake(pool);
        return pool;
    }

    private List<Source> parse(List<String> sources) {
        return IntStream.range(0, sources.size())
                .mapToObj(index -> parse(sources, index))
                .toList();
    }

    private Source parse(List<String> sources, int index) {
        try {
            Source source = addresses.parse(sources.get(index));
            if (!Ids.isValid(source.offer().offerId())) {
                throw new IllegalArgumentException("does not end in a valid offer id");
            }
            return source;
        } catch (IllegalArgumentException e) {
            throw new Problem(Code.INVALID_SOURCE, "sources[" + index + "] " + e.getMessage());
        }
    }
}
