package io.kvferry.path;

import io.kvferry.fabric.Domain;
import io.kvferry.fabric.Nic;
import io.kvferry.layout.Fragments;
import io.kvferry.peer.Message;
import io.kvferry.peer.Message.Initiators;
import io.kvferry.pool.Group;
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

    /** Starts the crew for a group's NICs now, so that no request pays for it. Blocks. */
    synchronized void prepare(Registration registration) {
        List<Domain> domains = domainsOf(registration);
        if (!domains.isEmpty() && !crews.containsKey(domains)) {
            String name = "kvferry-crew-" + crews.size();
            crews.put(domains, domains.getFirst().nic().locality().near(() -> new Crew(name, domains, means)));
        }
    }

    /** The endpoints that would read into this group, if any can. */
    public Optional<Initiators> initiatorsFor(Group group) {
        return modeOf(group)
                .map(mode -> new Initiators(mode.fabric(), crewOf(group).readingAddresses()));
    }

    /** Completes, on any thread, once these endpoints may read from the group. */
    public CompletableFuture<Void> admit(Group group, List<String> readers) {
        Problem.requireRange("the number of the peer's endpoints", readers.size(), 0, Transport.MAX_ENDPOINTS);
        return modeOf(group).filter(Nic.Mode::needsIntroductions).isPresent()
                ? crewOf(group).admit(readers)
                : CompletableFuture.completedFuture(null);
    }

    /** Those of the group's NICs that are serving reads. */
    List<Message.Outlet> outletsOf(Group group) {
        List<Message.Outlet> outlets = new ArrayList<>();
        for (int nic = 0; nic < group.registration().rails().size(); nic++) {
            if (crewOf(group).outletAddress(nic).orElse(null) instanceof String address) {
                outlets.add(new Message.Outlet(nic, address));
            }
        }
        return outlets;
    }

    long maxFragmentBytes(Group group) {
        return group.registration().rails().stream()
                .mapToLong(rail -> rail.domain().mode().maxMessageBytes())
                .reduce(Batch.ENOUGH_BYTES, Math::min);
    }

    Flow read(
            Fragments fragments,
            Group group,
            List<DirectFlow.Remote> remotes,
            List<String> introduced,
            Flow.Listener listener,
            @Nullable Consumer<String> fallback) {
        List<RegionMap> locals =
                group.registration().rails().stream().map(RegionMap::local).toList();
        DirectFlow flow = new DirectFlow(fragments, group, locals, remotes, introduced, listener, fallback);
        crewOf(group).add(flow);
        return flow;
    }

    static Optional<Nic.Mode> modeOf(Group group) {
        return group.registration().rails().stream()
                .findFirst()
                .map(rail -> rail.domain().mode());
    }

    private Crew crewOf(Group group) {
        return Objects.requireNonNull(crews.get(domainsOf(group.registration())));
    }

    private static List<Domain> domainsOf(Registration registration) {
        return registration.rails().stream().map(Registration.Rail::domain).toList();
    }

    @Override
    public void close() {
        crews.values().forEach(Crew::close);
    }
}
