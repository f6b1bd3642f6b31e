package io.kvferry.api;

import static io.kvferry.api.TestNode.WAIT;
import static io.kvferry.api.TestNode.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import io.kvferry.api.TestNode.Answer;
import io.kvferry.api.TransportTest.Fragment;
import io.kvferry.fabric.EfaDouble;
import io.kvferry.fabric.EfaDouble.Fault;
import io.kvferry.layout.Scenario;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.LongStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** NICs that fail, in each way that they can, on the double of efa. */
@Tag("doubles")
class EfaFaultsTest {
    @RegisterExtension
    final EfaDouble efa = new EfaDouble();

    private final List<TestNode> nodes = new ArrayList<>();
    private final long regionsBefore = efa.count("regions");
    private final long inFlightBefore = efa.count("in_flight");

    private TestNode start(String... properties) {
        nodes.add(TestNode.onEfa(properties));
        return nodes.getLast();
    }

    @AfterEach
    void everythingIsLetGo() {
        nodes.reversed().forEach(TestNode::close);
        assertThat(efa.count("regions")).isEqualTo(regionsBefore);
    }

    private static TwoPools pools(TestNode prefill, TestNode decode, Fragment fragment) {
        return TwoPools.ofFragments(prefill, decode, (16 << 20) / fragment.sizeBytes, fragment.sizeBytes);
    }

    @ParameterizedTest
    @CsvSource({
        "LARGE, ERRORS, 100",
        "LARGE, SILENT, 100",
        "LARGE, REFUSING, 100",
        "LARGE, REMOVED, 100",
        "LARGE, REFUSING, 0",
        "SMALL, ERRORS, 1",
        "SMALL, SILENT, 1",
        "SMALL, REFUSING, 1",
        "SMALL, REMOVED, 1"
    })
    void whenANicFailsTheOtherFinishesItsShare(Fragment fragment, Fault fault, int afterOperations) {
        TwoPools pools = pools(start(), start(), fragment);
        efa.set(1, "fault_after", afterOperations);
        efa.set(1, "fault", fault.number);

        do {
            pools.decode.write(pools.targetPool, new byte[pools.target.bytes.length]);
            assertThat(pools.reverse().text("/path")).isEqualTo(fragment == Fragment.LARGE ? "direct" : "packed");
        } while (efa.count("fault_after") > 0);

        pools.decode.write(pools.targetPool, new byte[pools.target.bytes.length]);
        pools.reverse();
    }

    @ParameterizedTest
    @ValueSource(ints = {1, 4096})
    void streamsOfManyGroupsOutliveANicThatKeepsFailing(int minCellBytes) {
        TestNode prefill = start();
        TestNode decode = start();
        efa.set(1, "fault_after", 5);
        efa.set(1, "fault", Fault.ERRORS.number);

        for (int seed = 0; seed < 12; seed++) {
            Rehearsal.play(prefill, decode, new Scenario(seed, minCellBytes));
        }

        assertThat(efa.count("fault_after")).isZero();
    }

    @ParameterizedTest
    @CsvSource({"LARGE, efa0, ''", "LARGE, '', efa0", "SMALL, efa0, ''", "SMALL, '', efa0"})
    void nodesWithUnequalNicsPairOff(Fragment fragment, String sourceNics, String targetNics) {
        TwoPools pools = pools(
                start("--kvferry.fabric.nics=" + sourceNics), start("--kvferry.fabric.nics=" + targetNics), fragment);

        assertThat(pools.reverse().text("/path")).isEqualTo(fragment == Fragment.LARGE ? "direct" : "packed");
    }

    @ParameterizedTest
    @EnumSource
    void aLoneNicGoesRoundThePeersDeadOne(Fragment fragment) {
        TwoPools pools = pools(start(), start("--kvferry.fabric.nics=efa1"), fragment);
        efa.set(0, "fault", Fault.ERRORS.number);

        pools.reverse();
    }

    @ParameterizedTest
    @EnumSource
    void withNoNicLeftAPullFailsWithTheCauseAndTheNextOneWorksOnceOneIsBack(Fragment fragment) {
        TwoPools pools = pools(start(), start(), fragment);
        efa.set("fault", Fault.ERRORS.number);

        pools.decode.get(pools.startReversing() + WAIT).assertFailed("fabric_failed", "efa status 13");

        efa.set(1, "fault", Fault.WORKING.number);
        pools.reverse();
    }

    @Test
    void aNodeIsUnreadyOnlyWhileAllOfItsNicsAreGone() {
        TestNode node = start();
        efa.set(0, "fault", Fault.REMOVED.number);
        eventually(() -> node.metrics().get("kvferry_nic_up{nic=\"efa0\"}") == 0);
        assertThat(node.probes()).containsExactly(200, 200);

        efa.set(1, "fault", Fault.REMOVED.number);
        eventually(() -> node.probes().equals(List.of(200, 503)));
        assertThat(node.get("/actuator/health").text("/components/fabric/details/nics/efa1"))
                .contains("out of use");

        efa.reset();
        eventually(() -> node.probes().equals(List.of(200, 200)));
    }

    @Test
    void aCancelledPullIsFencedThoughItsReadsHangAndItsNeighbourIsNotHarmed() {
        TestNode prefill = start();
        TestNode decode = start();
        TwoPools cancelled = TwoPools.ofFragments(prefill, decode, 5, 4096);
        TwoPools neighbour = TwoPools.ofFragments(prefill, decode, 7, 4096);
        efa.set("fault", Fault.SILENT.number);
        String doomed = cancelled.startReversing();
        eventually(() -> efa.count("in_flight") == inFlightBefore + 5);
        String spared = neighbour.startReversing();
        eventually(() -> efa.count("in_flight") >= inFlightBefore + 12);

        Answer last = decode.delete(doomed + WAIT);
        efa.set("fault", Fault.WORKING.number);

        assertThat(last.state()).isEqualTo("cancelled");
        neighbour.assertReversed(spared);
        cancelled.assertNothingElseChanged();
    }

    @ParameterizedTest
    @CsvSource({"LARGE, ERRORS", "LARGE, SILENT", "LARGE, REMOVED", "SMALL, SILENT"})
    void aGpuWhoseOnlyNicFailsIsPackedOverAnother(Fragment fragment, Fault fault) {
        TwoPools pools = pools(start().loadingInto("cuda:0"), start().loadingInto("cuda:0"), fragment);
        assertThat(pools.decode
                        .get("/v1/pools/" + pools.targetPool)
                        .json()
                        .at("/registration/nics")
                        .toString())
                .isEqualTo("[\"efa0\"]");
        efa.set(0, "fault_after", fragment == Fragment.LARGE ? 100 : 1);
        efa.set(0, "fault", fault.number);

        Answer pull = pools.reverse();

        assertThat(pull.text("/path")).isEqualTo("packed");
        assertThat(pull.text("/path_reason"))
                .contains(fragment == Fragment.LARGE ? "The last failure was on efa0" : "fragments");
        assertThat(pools.decode.metrics())
                .containsEntry("kvferry_fallbacks_total{kind=\"path\"}", fragment == Fragment.LARGE ? 1.0 : 0.0);
    }

    @ParameterizedTest
    @CsvSource({"LARGE, SILENT", "SMALL, SILENT", "LARGE, ERRORS", "SMALL, ERRORS", "LARGE, REMOVED", "SMALL, REMOVED"})
    void aPullOutlastsAnOutageOfItsLastNic(Fragment fragment, Fault fault) {
        TwoPools pools = pools(start(), start(), fragment);
        efa.set(1, "fault", Fault.ERRORS.number);
        efa.set(0, "fault_after", fragment == Fragment.LARGE ? 100 : 3);
        efa.set(0, "fault", fault.number);
        String pull = pools.startReversing();
        eventually(() -> efa.count("fault_after") == 0);

        assertThat(pools.decode.get(pull + "?wait_ms=2600").state()).isEqualTo("running");
        efa.set(0, "fault", Fault.WORKING.number);

        pools.assertReversed(pull);
    }

    @Test
    void aSilentNicIsFoundOutOnceByEachNodeThoughBothSend() {
        TestNode one = start();
        TestNode other = start();
        List<TwoPools> bothWays = List.of(pools(one, other, Fragment.SMALL), pools(other, one, Fragment.SMALL));
        efa.set(1, "fault", Fault.SILENT.number);

        for (int round = 0; round < 3; round++) {
            bothWays.forEach(TwoPools::reverse);
        }

        assertThat(List.of(one, other))
                .allSatisfy(node -> assertThat(node.perNic("failures")).containsExactly(0, 1));
    }

    @Test
    void aNicThatFailsItsSelfTestIsLeftOut() {
        efa.set(0, "fault", Fault.ERRORS.number);

        TwoPools pools = pools(start(), start(), Fragment.LARGE);

        assertThat(pools.reverse().text("/path")).isEqualTo("direct");
        assertThat(pools.decode.get("/v1/node").json().at("/fabric/nics").findValuesAsString("name"))
                .containsExactly("efa1");
        assertThat(LongStream.of(pools.decode.perNic("failures"))).containsOnly(0L);
    }

    @ParameterizedTest
    @ValueSource(strings = {"host", "cuda:0"})
    void theDirectPathCanBeCheckedToo(String memory) {
        TestNode prefill = start().loadingInto(memory);
        TestNode decode = start("--kvferry.checksums=all").loadingInto(memory);
        TwoPools pools = pools(prefill, decode, Fragment.LARGE);
        assertThat(pools.reverse().text("/path")).isEqualTo("direct");

        decode.write(pools.targetPool, new byte[pools.target.bytes.length]);
        efa.set("hollow_reads", 1);

        decode.get(pools.startReversing() + WAIT).assertFailed("checksum_mismatch", "do not hold what the source's do");
    }

    @Test
    void nodesOnDifferentFabricsPack() {
        TestNode direct = start();
        efa.set("direct", 0);

        Answer pull = TwoPools.ofFragments(direct, start(), 10, 8192).reverse();

        assertThat(pull.text("/path_reason")).isEqualTo("the source reads over efa-direct, and this node over efa");
    }
}
