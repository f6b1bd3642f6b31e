package io.kvferry.simulation;

import static io.kvferry.simulation.Agenda.S;
import static io.kvferry.simulation.Agenda.US;

import io.kvferry.fabric.Provider;
import io.kvferry.memory.Segment;
import io.kvferry.path.Checksums;
import io.kvferry.transfer.Limits;
import java.lang.foreign.Arena;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** Hosts with a sidecar each, and the engines on them. */
final class Cluster implements AutoCloseable {
    record Traits(
            Provider provider,
            Checksums checksums,
            int slotBytes,
            int mostLanes,
            Limits limits,
            long slowestNs,
            boolean sharesMemory) {}

    static final Limits ROOMY = Limits.forHeap(1L << 32);

    final Agenda agenda;
    final Traits traits;
    final Weather weather;
    final FaultyNics.Fabric fabric;
    final Arena arena = Arena.ofConfined();
    final List<Request> requests = new ArrayList<>();
    final List<Engine> engines = new ArrayList<>();
    final Map<String, List<Segment>> memoryByPoolId = new HashMap<>();
    final Map<String, Long> tally = new TreeMap<>();

    private final Map<String, Sidecar> sidecars = new LinkedHashMap<>();
    private final List<Sidecar> everStarted = new ArrayList<>();

    Cluster(Agenda agenda, Traits traits) {
        this.agenda = agenda;
        this.traits = traits;
        weather = new Weather(agenda, traits.slowestNs);
        fabric = new FaultyNics.Fabric(agenda, weather, traits.provider, traits.checksums);
    }

    static String host(int number) {
        return "host" + number + ".";
    }

    /** Between them its ranks, one on each of these hosts, have all heads. */
    List<Engine> addTeam(List<String> hosts, int tokens) {
        int heads = Engine.HEADS / hosts.size();
        List<Engine> team = new ArrayList<>();
        for (String host : hosts) {
            if (!sidecars.containsKey(host)) {
                start(host);
            }
            team.add(new Engine(this, host, "engine" + engines.size(), team.size() * heads, heads, tokens));
            engines.add(team.getLast());
            team.getLast().attach();
        }
        return team;
    }

    private void start(String host) {
        everStarted.add(new Sidecar(this, host, "node" + everStarted.size()));
        sidecars.put(host, everStarted.getLast());
    }

    Sidecar sidecarAt(String host) {
        return sidecars.get(host);
    }

    void restart(String host, Sidecar victim, boolean isSilent) {
        if (victim.life.isDead()) {
            return;
        }
        victim.kill(isSilent);
        List<Engine> bereft =
                engines.stream().filter(engine -> engine.host.equals(host)).toList();
        bereft.forEach(Engine::onLetGo);
        agenda.after(agenda.between(100 * US, S), () -> {
            start(host);
            bereft.forEach(Engine::attach);
        });
    }

    void count(String outcome) {
        tally.merge(outcome, 1L, Long::sum);
    }

    void awaitAllFinal() {
        agenda.runUntil(
                "every offer and pull to end", 120 * S, () -> requests.stream().allMatch(Request::isOver));
    }

    /** Takes the cluster apart, and finds nothing left over. */
    void requireNoLeaks() {
        sidecars.values().forEach(Sidecar::stopFollowing);
        agenda.runUntil(
                "the nodes to hold nothing",
                15 * S,
                () -> sidecars.values().stream().allMatch(Sidecar::holdsNothing));
        engines.forEach(engine -> engine.detach(() -> {}));
        for (Sidecar sidecar : sidecars.values()) {
            sidecar.transport.packed().fenceLostPeer();
            var _ = sidecar.node.hangUp();
        }
        agenda.runUntil(
                "endpoints, regions and timers to be let go",
                5 * S,
                () -> sidecars.values().stream().allMatch(Sidecar::hasLetAllGo));
        engines.forEach(Engine::requireAllPoison);
    }

    @Override
    public void close() {
        everStarted.forEach(Sidecar::unmap);
        arena.close();
    }
}
