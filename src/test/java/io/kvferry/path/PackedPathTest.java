package io.kvferry.path;

import static org.assertj.core.api.Assertions.assertThat;

import com.sun.jna.Memory;
import com.sun.jna.NativeLibrary;
import io.kvferry.fabric.Domain;
import io.kvferry.fabric.Endpoint;
import io.kvferry.fabric.Fabric;
import io.kvferry.fabric.Nic;
import io.kvferry.fabric.TestFabric;
import io.kvferry.layout.Format;
import io.kvferry.layout.Layout;
import io.kvferry.memory.Host;
import io.kvferry.memory.Segment;
import io.kvferry.peer.Message.Grant;
import io.kvferry.pool.Pool;
import io.kvferry.registration.Registration;
import java.lang.foreign.ValueLayout;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Two paths over real libfabric, without the state machines. */
class PackedPathTest {
    private static final Format FORMAT = new Format("m", 4, 1, 2, "x", 4096, "");
    private static final Layout LAYOUT = Layout.dense(FORMAT, FORMAT.whole(), 32, 16, "LBHNK");

    private final AtomicLong skippedNs = new AtomicLong();
    private final PackedPath source =
            TestFabric.transport(() -> System.nanoTime() + skippedNs.get()).packed();
    private final PackedPath target = TestFabric.transport(System::nanoTime).packed();
    private final List<End> ends = new ArrayList<>();

    private final class End extends RecordingListener {
        final Segment memory = Host.MEMORY.allocate(LAYOUT.sizeBytes());
        final Pool pool = TestPools.of(LAYOUT, memory, _ -> Registration.none(""));
        final Cargo cargo;
        Flow flow;

        End(int fill) {
            memory.bytes().fill((byte) fill);
            cargo = TestPools.allOf(pool);
            ends.add(this);
        }

        Grant receive() {
            flow = target.receive(cargo, this);
            return granted;
        }

        End sendTo(Grant grant) {
            flow = source.send(cargo, grant, this);
            return this;
        }

        void stop() {
            if (flow != null) {
                flow.stop().join();
                flow = null;
            }
        }

        void assertHoldsOnly(int fill) {
            byte[] bytes = memory.bytes().toArray(ValueLayout.JAVA_BYTE);
            assertThat(IntStream.range(0, bytes.length)
                            .filter(at -> bytes[at] != fill)
                            .findFirst())
                    .isEmpty();
        }
    }

    @AfterEach
    void everythingCloses() {
        ends.forEach(End::stop);
        ends.forEach(end -> end.pool.close(Runnable::run).join());
        source.close();
        target.close();
    }

    /** SIGBUS and SIGSEGV, which the JVM takes in normal running. */
    @ParameterizedTest
    @ValueSource(ints = {7, 11})
    void theJvmKeepsItsSignalHandlers(int signal) {
        NativeLibrary process = NativeLibrary.getProcess();
        try (Memory action = new Memory(256);
                Memory owner = new Memory(64)) {
            process.getFunction("sigaction").invokeInt(new Object[] {signal, null, action});
            process.getFunction("dladdr").invokeInt(new Object[] {action.getPointer(0), owner});

            assertThat(owner.getPointer(0).getString(0)).endsWith("libjvm.so");
        }
    }

    @Test
    void chunksForAStoppedFlowLandNowhere() {
        End stopped = new End(0);
        Grant stale = stopped.receive();
        stopped.stop();
        End late = new End(1).sendTo(stale);
        End next = new End(0);
        Grant fresh = next.receive();
        while (late.flow.copiedBytes() < LAYOUT.sizeBytes()) {
            Thread.onSpinWait();
        }

        new End(2).sendTo(fresh);

        next.outcome.join();
        next.assertHoldsOnly(2);
        stopped.assertHoldsOnly(0);
    }

    @Test
    void anEndpointThatNeverAnswersDelaysNoOtherAndFailsItsOwnFlow() {
        Fabric tcp = TestFabric.tcp();
        Nic loopback = tcp.nics().getFirst();
        try (Domain domain = tcp.open(loopback, loopback.messages());
                Endpoint frozen = domain.openEndpoint()) {
            End healthy = new End(0);
            Grant grant = healthy.receive();
            End stuck = new End(1).sendTo(new Grant(grant.ticket(), 0, true, List.of(frozen.address()), List.of()));

            new End(2).sendTo(grant);

            healthy.outcome.join();
            healthy.assertHoldsOnly(2);
            while (!stuck.outcome.isDone()) {
                skippedNs.addAndGet(TimeUnit.SECONDS.toNanos(1));
                LockSupport.parkNanos(10_000_000);
                assertThat(Thread.interrupted()).isFalse();
            }
            assertThat(stuck.outcome)
                    .failsWithin(1, TimeUnit.MINUTES)
                    .withThrowableThat()
                    .withMessageContaining("fabric port");
        }
    }

    @Test
    void fencingALostPeerSparesTheFlowsOfOthers() {
        End spared = new End(0);
        Grant old = spared.receive();

        target.fenceLostPeer();
        target.prepare(Host.MEMORY); // Queues behind the fence.

        End later = new End(0);
        Grant fresh = later.receive();
        new End(1).sendTo(old);
        new End(2).sendTo(fresh);
        CompletableFuture.allOf(spared.outcome, later.outcome).join();
        assertThat(fresh.endpoints()).doesNotContainAnyElementsOf(old.endpoints());
        spared.assertHoldsOnly(1);
        later.assertHoldsOnly(2);
    }
}
