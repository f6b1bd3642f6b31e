package io.kvferry.simulation;

import static io.kvferry.simulation.Agenda.MS;
import static io.kvferry.simulation.Agenda.S;
import static io.kvferry.simulation.Agenda.US;

import io.kvferry.fabric.Provider;
import io.kvferry.path.Checksums;
import io.kvferry.transfer.Limits;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/** One seeded run: a random cluster carries requests through random faults, recovers, and is taken apart. */
public final class Storm {
    record Outcome(long digest, Map<String, Long> tally) {}

    private static final int POOL_TOKENS = 64;

    private final Agenda agenda;
    private final Cluster cluster;
    private final List<List<Engine>> teams = new ArrayList<>();
    private final Set<String> harmedHosts = new HashSet<>();
    private final Set<Request> doomed = new HashSet<>();
    private long calmAtNs;

    private Storm(Agenda agenda, Cluster cluster) {
        this.agenda = agenda;
        this.cluster = cluster;
    }

    /** Returns what went wrong with the first of these seeds that fails. */
    public static Optional<String> firstFailureIn(long seeds) {
        try {
            LongStream.range(0, seeds).forEach(Storm::run);
            return Optional.empty();
        } catch (AssertionError e) {
            return Optional.of(e.getMessage());
        }
    }

    static Outcome run(long seed) {
        Agenda agenda = new Agenda(seed);
        Cluster.Traits traits = new Cluster.Traits(
                agenda.oneOf(List.of(Provider.TCP, Provider.TCP, Provider.VERBS, Provider.EFA)),
                agenda.oneOf(List.of(Checksums.values())),
                agenda.oneOf(List.of(512, 2048, 8192)),
                2,
                agenda.chance(0.1) ? new Limits(3, 1000, 4, 4, 48, 1000) : Cluster.ROOMY,
                agenda.between(20 * US, 5 * MS),
                seed % 5 == 4);
        try (Cluster cluster = new Cluster(agenda, traits)) {
            new Storm(agenda, cluster).blow();
            return new Outcome(agenda.digest(), cluster.tally);
        } catch (Broken | RuntimeException e) {
            throw new AssertionError(
                    "%s. Replay it with: make simulate FIRST=%s SEEDS=1".formatted(e.getMessage(), seed), e);
        }
    }

    private void blow() {
        int hosts = 2 + agenda.random.nextInt(2);
        for (int team = 0; team < hosts; team++) {
            String first = Cluster.host(team);
            teams.add(cluster.addTeam(
                    agenda.chance(0.7) ? List.of(first) : List.of(first, Cluster.host(agenda.random.nextInt(hosts))),
                    POOL_TOKENS));
        }
        cluster.weather.faultRate = agenda.oneOf(List.of(0.0, 0.002, 0.01, 0.05));
        for (int left = 2 + agenda.random.nextInt(7); left > 0; left--) {
            startRequest();
            agenda.runFor(agenda.between(20 * US, agenda.chance(0.1) ? 2 * S : 20 * MS));
        }
        agenda.runFor(100 * MS);
        cluster.weather.faultRate = 0;
        cluster.weather.messagesToStrand = 0;
        cluster.awaitAllFinal();
        requireOthersUnharmed();
        // Late calls and copies arrive, and probes readmit their peers.
        agenda.runFor(Math.max(0, calmAtNs - agenda.nowNs()) + 2100 * MS);
        cluster.awaitAllFinal();
        requireRecovery();
        cluster.requireNoLeaks();
    }

    private void startRequest() {
        List<Engine> from = agenda.oneOf(teams);
        List<Engine> to =
                agenda.oneOf(teams.stream().filter(team -> !team.equals(from)).toList());
        int tokens = 1 + agenda.random.nextInt(24);
        if (!Stream.concat(from.stream(), to.stream()).allMatch(engine -> engine.hasRoomFor(tokens))) {
            return;
        }
        boolean isHurried = agenda.chance(0.2);
        int leaseMs = isHurried ? (int) agenda.between(1, 3000) : 12_000;
        int timeoutMs = isHurried ? (int) agenda.between(1, 3000) : 15_000;
        Request request =
                new Request(cluster, from, to, tokens, new Request.Terms(leaseMs, timeoutMs, agenda.chance(0.3)));
        if (isHurried) {
            doomed.add(request);
        }
        Job victim = agenda.oneOf(request.jobs().toList());
        long midwayNs = agenda.between(20 * US, Math.min(90 * MS, 30 * cluster.traits.slowestNs()));
        switch (agenda.random.nextInt(10)) {
            case 0, 1, 2 -> {
                doomed.add(request);
                agenda.after(midwayNs, victim::cancel);
            }
            case 3, 4 -> agenda.after(midwayNs, () -> harm(victim.engine));
            case 5 ->
                agenda.after(midwayNs, () -> {
                    var _ = agenda.oneOf(request.pulls).sidecar.node.renew(request.sources(), 2000);
                });
            case 6 -> agenda.after(midwayNs, () -> cluster.weather.messagesToStrand += agenda.chance(0.3) ? 1 : 0);
            default -> {}
        }
    }

    private void harm(Engine engine) {
        String host = engine.host;
        Sidecar sidecar = cluster.sidecarAt(host);
        long forNs = agenda.chance(0.15) ? 12 * S : agenda.between(MS, 4 * S);
        harmedHosts.add(host);
        calmAtNs = Math.max(calmAtNs, agenda.nowNs() + forNs + sidecar.life.frozenNs() + S);
        switch (agenda.random.nextInt(9)) {
            case 0, 1 -> sidecar.life.freeze(forNs);
            case 2 -> cluster.weather.cutOff(host, forNs);
            case 3 -> cluster.weather.cutOff(host + "nic0", forNs);
            case 4 -> cluster.restart(host, sidecar, agenda.chance(0.3));
            case 5 -> sidecar.resetConnections();
            case 6 -> engine.detach(engine::attach);
            case 7 -> {
                sidecar.breakEndpoints(1 + agenda.random.nextInt(4));
                agenda.after(Math.min(forNs, 100 * MS), () -> sidecar.breakEndpoints(0));
            }
            default -> {
                var _ = sidecar.node
                        .drain(forNs / MS)
                        .thenRun(() -> agenda.after(0, () -> cluster.restart(host, sidecar, false)));
            }
        }
    }

    private void requireOthersUnharmed() {
        if (cluster.traits.limits().equals(Cluster.ROOMY)) {
            cluster.requests.stream()
                    .filter(request -> !doomed.contains(request))
                    .filter(request -> request.jobs().noneMatch(job -> harmedHosts.contains(job.engine.host)))
                    .forEach(request -> request.requireDone("neither it nor its hosts were harmed"));
        }
    }

    private void requireRecovery() {
        agenda.runUntil(
                "the engines to attach again",
                30 * S,
                () -> cluster.engines.stream().allMatch(Engine::isAttached));
        if (cluster.traits.limits().equals(Cluster.ROOMY)) {
            Request last = new Request(cluster, teams.getFirst(), teams.getLast(), 16, Request.Terms.PATIENT);
            cluster.awaitAllFinal();
            last.requireDone("all faults were over");
        }
    }
}
