package io.kvferry.path;

import io.kvferry.fabric.Domain;
import io.kvferry.fabric.Nic;
import io.kvferry.layout.BlockTable;
import io.kvferry.layout.Fragments;
import io.kvferry.peer.Message.Exposure;
import io.kvferry.peer.Message.Initiators;
import io.kvferry.pool.Pool;
import io.kvferry.pool.Problem;
import io.kvferry.registration.Registration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The target's NICs read each fragment from the source's pool straight into its own. Reads, unlike writes, leave the
 * decision that no more bytes can land with the node whose blocks they land in.
 */
public final class DirectPath implements AutoCloseable {
    private final Means means;
    private final Map<List<Domain>, Crew> crews = new ConcurrentHashMap<>();

    DirectPath(Means means) {
        this.means = means;
    }

    /** Starts the crew for a pool's NICs now, so that no request pays for it. Blocks. */
    synchronized void prepare(Registration registration) {
        List<Domain> domains = domainsOf(registration);
        if (!domains.isEmpty() && !crews.containsKey(domains)) {
            String name = "kvferry-crew-" + crews.size();
            crews.put(domains, domains.getFirst().nic().locality().near(() -> new Crew(name, domains, means)));
        }
    }

    /** The endpoints that would read into this pool, if any can. */
    public Optional<Initiators> initiatorsFor(Pool pool) {
        return modeOf(pool)
                .map(mode -> new Initiators(mode.fabric(), crewOf(pool).readingAddresses()));
    }

    /** Completes, on any thread, once these endpoints may read from the pool. */
    public CompletableFuture<Void> admit(Pool pool, List<String> readers) {
        Problem.requireRange("the number of the peer's endpoints", readers.size(), 0, Transport.MAX_ENDPOINTS);
        return modeOf(pool).filter(Nic.Mode::needsIntroductions).isPresent()
                ? crewOf(pool).admit(readers)
                : CompletableFuture.completedFuture(null);
    }

    Exposure expose(Pool pool, BlockTable blocks) {
        List<Registration.Rail> rails = pool.registration().rails();
        List<Exposure.Outlet> outlets = new ArrayList<>();
        for (int index = 0; index < rails.size(); index++) {
            Registration.Rail rail = rails.get(index);
            crewOf(pool)
                    .outletAddress(index)
                    .ifPresent(address -> outlets.add(new Exposure.Outlet(address, RegionMap.forPeers(rail))));
        }
        return new Exposure(blocks.ids(), outlets);
    }

    long maxFragmentBytes(Pool pool) {
        return pool.registration().rails().stream()
                .mapToLong(rail -> rail.domain().mode().maxMessageBytes())
                .reduce(Batch.ENOUGH_BYTES, Math::min);
    }

    Flow read(
            Fragments fragments,
            Pool pool,
            Exposure source,
            List<String> introduced,
            Flow.Listener listener,
            @Nullable Consumer<String> fallback) {
        List<DirectFlow.Remote> remotes = source.outlets().stream()
                .map(outlet -> new DirectFlow.Remote(outlet.address(), new RegionMap(outlet.regions())))
                .toList();
        List<RegionMap> locals =
                pool.registration().rails().stream().map(RegionMap::local).toList();
        DirectFlow flow = new DirectFlow(fragments, pool, locals, remotes, introduced, listener, fallback);
        crewOf(pool).add(flow);
        return flow;
    }

    static Optional<Nic.Mode> modeOf(Pool pool) {
        return pool.registration().rails().stream()
                .findFirst()
                .map(rail -> rail.domain().mode());
    }

    private Crew crewOf(Pool pool) {
        return Objects.requireNonNull(crews.get(domainsOf(pool.registration())));
    }

    private static List<Domain> domainsOf(Registration registration) {
        return registration.rails().stream().map(Registration.Rail::domain).toList();
    }

    @Override
    public void close() {
        crews.values().forEach(Crew::close);
    }
}
