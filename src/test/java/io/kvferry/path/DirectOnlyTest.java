package io.kvferry.path;

import static org.assertj.core.api.Assertions.assertThat;

import io.kvferry.fabric.EfaDouble;
import io.kvferry.fabric.EfaDouble.Fault;
import io.kvferry.fabric.Provider;
import io.kvferry.fabric.TestFabric;
import io.kvferry.layout.BlockTable;
import io.kvferry.layout.Format;
import io.kvferry.layout.Fragmenter;
import io.kvferry.layout.Layout;
import io.kvferry.layout.Match;
import io.kvferry.layout.Runs;
import io.kvferry.memory.Host;
import io.kvferry.memory.Segment;
import io.kvferry.peer.Message.GroupSketch;
import io.kvferry.peer.Message.Initiators;
import io.kvferry.pool.Group;
import io.kvferry.pool.Pool;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** Reads from a source that cannot pack, so that there is nothing to fall back to. The clock runs fast. */
@Tag("doubles")
class DirectOnlyTest extends RecordingListener {
    private static final Format FORMAT = new Format("m", 1, 1, 1, "x", 4096, "");
    private static final Layout LAYOUT = Layout.dense(FORMAT, FORMAT.whole(), 2, 1, "LBHNK");
    private static final Duration PATIENCE = Duration.ofMinutes(1);

    @RegisterExtension
    final EfaDouble efa = new EfaDouble();

    private final Transport transport =
            TestFabric.transport(TestFabric.open(Provider.EFA, Path.of("/"), "efa0"), () -> 5 * System.nanoTime());
    private final List<Segment> memory = List.of(Host.MEMORY.allocate(LAYOUT.sizeBytes()));
    private final Pool pool = TestPools.of(LAYOUT, memory.getFirst(), own -> transport.prepare("p", own));
    private final Group group = pool.group("kv");

    @AfterEach
    void close() {
        efa.reset();
        transport.close();
    }

    private Flow startCopyingBlock() {
        BlockTable from = group.blockTable(0, 0);
        BlockTable to = group.blockTable(0, 1);
        Optional<Initiators> readers = transport.direct().initiatorsFor(group);
        transport.admit(group, readers).join();
        GroupSketch unpackable = new GroupSketch(
                group.layout(), 0, transport.sketchOf(pool).groups().get("kv").regionsByNic());
        Match match = Runs.matchOf(LAYOUT, LAYOUT);
        Crossing.Want want = new Crossing.Want(
                match, Runs.allOf(to), to, maxBytes -> new Fragmenter(match).of(Runs.allOf(to), from, to, maxBytes));
        return new Crossing(transport, group, readers, unpackable, transport.reachOf(pool, "kv", 1, readers))
                .choose(want, Optional.empty())
                .starter()
                .apply(this);
    }

    @Override
    public void onNewEndpoint(String address, Runnable whenIntroduced) {
        var _ = transport.direct().admit(group, List.of(address)).thenRun(whenIntroduced);
    }

    @Test
    void aSuspectRouteIsTriedAgainUntilTheFlowGivesUp() {
        memory.getFirst().bytes().asSlice(0, 4096).fill((byte) 7);
        efa.set("fault", Fault.ERRORS.number);

        Flow doomed = startCopyingBlock();

        assertThat(outcome)
                .failsWithin(PATIENCE)
                .withThrowableThat()
                .withMessageContaining("no route has worked for 10 s. The last failure was on efa0");
        doomed.stop().join();
        efa.reset();
        Flow next = startCopyingBlock();
        while (next.copiedBytes() < 4096) {
            assertThat(Thread.interrupted()).isFalse();
        }
        assertThat(memory.getFirst()
                        .bytes()
                        .asSlice(0, 4096)
                        .mismatch(memory.getFirst().bytes().asSlice(4096)))
                .isEqualTo(-1);
        next.stop().join();
        pool.close(Runnable::run).join();
    }

    @Test
    void aFlowWhoseEndpointWillNotCloseIsNeverCalledDrained() {
        efa.set("fault", Fault.SILENT.number);
        efa.set("close_fails", 1);
        Flow flow = startCopyingBlock();

        assertThat(outcome).failsWithin(PATIENCE).withThrowableThat().withMessageContaining("fi_close of an endpoint");

        assertThat(flow.stop()).failsWithin(Duration.ofMillis(500));
    }
}
