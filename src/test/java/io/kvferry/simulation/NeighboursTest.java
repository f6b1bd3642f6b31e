package io.kvferry.simulation;

import static io.kvferry.simulation.Agenda.MS;
import static io.kvferry.simulation.Agenda.S;
import static io.kvferry.simulation.Agenda.US;
import static org.assertj.core.api.Assertions.assertThat;

import io.kvferry.fabric.Provider;
import io.kvferry.path.Checksums;
import io.kvferry.transfer.PullStatus;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** What one pull, or one peer, may cost another. All times are simulated. */
@ExtendWith(Quiet.class)
class NeighboursTest {
    private static final int CROWD = 24;

    private final Agenda agenda = new Agenda(1);
    private Cluster cluster;
    private List<Engine> hub;

    private void start(Provider provider, int slotBytes) {
        cluster = new Cluster(
                agenda, new Cluster.Traits(provider, Checksums.PACKED, slotBytes, 1, Cluster.ROOMY, 200 * US, false));
        hub = addHost(65_536);
    }

    private List<Engine> addHost(int tokens) {
        return cluster.addTeam(List.of(Cluster.host(cluster.engines.size())), tokens);
    }

    private Request request(List<Engine> from, List<Engine> to, int tokens) {
        return new Request(cluster, from, to, tokens, Request.Terms.PATIENT);
    }

    private void awaitEnd(Request request, long limitNs) {
        agenda.runUntil("a pull to end", limitNs, () -> request.pulls.getFirst().state() != null);
    }

    private long bytesIn(Request request) {
        Job pull = request.pulls.getFirst();
        return agenda.inline(() -> pull.sidecar
                .node
                .pullStatus(pull.id, 0)
                .thenApply(PullStatus::bytes)
                .exceptionally(_ -> 0L)
                .join());
    }

    @AfterEach
    void nothingLeaks() {
        cluster.awaitAllFinal();
        cluster.requireNoLeaks();
        cluster.close();
    }

    @ParameterizedTest
    @CsvSource({"TCP, true", "TCP, false", "VERBS, true"})
    void aShortRequestOvertakesALongOne(Provider provider, boolean isFromTheSameSource) {
        start(provider, 512);
        List<Engine> source = addHost(65_536);
        Request slow = request(source, hub, 60_000);
        agenda.runUntil("the first bytes", S, () -> bytesIn(slow) > 0);

        Request quick = request(isFromTheSameSource ? source : addHost(16), hub, 16);
        awaitEnd(quick, S);

        quick.requireDone("it is short");
        assertThat(bytesIn(slow)).isLessThan(60_000L * 96 / 5);
    }

    /** There are three times as many as the hub's lane has slots. */
    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void aCrowdThatFreezesInMidTransferDelaysAnotherPeerButDoesNotFailIt(boolean isHubTheTarget) {
        start(Provider.TCP, 512);
        List<Request> crowd = Stream.generate(() -> addHost(2048))
                .limit(CROWD)
                .map(other -> isHubTheTarget ? request(other, hub, 2048) : request(hub, other, 2048))
                .toList();
        agenda.runUntil("the first bytes", S, () -> crowd.stream().allMatch(request -> bytesIn(request) > 0));
        cluster.engines.stream().skip(1).forEach(engine -> engine.sidecar().life.freeze(20 * S));
        List<Engine> healthy = addHost(16);
        agenda.runFor(10 * MS);

        Request request = isHubTheTarget ? request(healthy, hub, 16) : request(hub, healthy, 16);
        agenda.runFor(500 * MS);
        assertThat(bytesIn(request)).as("the lane is full").isZero();
        awaitEnd(request, 4 * S);

        request.requireDone("its own peer was well");
    }

    @Test
    void connectionsThatDieInMidMessageNeverUseUpTheTargetsSlots() {
        start(Provider.TCP, 512);
        List<Engine> source = addHost(1024);
        for (int cut = 0; cut < CROWD; cut++) {
            cluster.weather.messagesToStrand = 1;
            Request request = request(source, hub, 16);

            awaitEnd(request, 4 * S);

            request.requireDone("only one connection died");
        }
    }

    @Test
    void aNodeServesMoreThan256PeersInEachRole() {
        start(Provider.TCP, 512);
        for (int peer = 0; peer < 300; peer++) {
            List<Engine> other = addHost(16);
            request(other, hub, 8);
            request(hub, other, 8);
        }

        cluster.awaitAllFinal();

        cluster.requests.forEach(request -> request.requireDone("nothing went wrong"));
        assertThat(agenda.inline(
                        () -> hub.getFirst().sidecar().node.census().join().peers()))
                .hasSize(300)
                .allMatch(peer -> peer.state().equals("up"));
    }

    @Test
    void aPeerThatKeepsFailingIsRefusedAtOnceUntilAProbeGetsThrough() {
        start(Provider.TCP, 512);
        List<Engine> source = addHost(64);
        cluster.weather.cutOff(source.getFirst().host, 30 * S);
        awaitEnd(request(source, hub, 8), 12 * S);
        awaitEnd(request(source, hub, 8), 12 * S);

        Request refused = request(source, hub, 8);
        awaitEnd(refused, 5 * MS);
        agenda.runFor(10 * S);
        Request readmitted = request(source, hub, 8);
        awaitEnd(readmitted, 50 * MS);

        assertThat(refused.pulls.getFirst().error().detail()).contains("silent for 10 s", "being probed");
        readmitted.requireDone("its peer is back");
    }
}
