package io.kvferry.path;

import static org.assertj.core.api.Assertions.assertThat;

import io.kvferry.fabric.EfaDouble;
import io.kvferry.fabric.EfaDouble.Fault;
import io.kvferry.fabric.Provider;
import io.kvferry.fabric.TestFabric;
import java.nio.file.Path;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

@Tag("doubles")
class SlowConnectionTest {
    @RegisterExtension
    final EfaDouble efa = new EfaDouble();

    private final AtomicLong nowNs = new AtomicLong();
    private final AtomicLong clockReadings = new AtomicLong();

    @Test
    void aChunkThatWaitedForItsConnectionHasTheWholeTimeForItsAnswer() {
        try (Transport transport = TestFabric.transport(TestFabric.open(Provider.EFA, Path.of("/"), "efa0"), () -> {
            clockReadings.incrementAndGet();
            return nowNs.get();
        })) {
            Delivery delivery = new Delivery(transport.packed(), transport.packed(), 1);
            efa.set("fault", Fault.REFUSING.number);
            delivery.send();
            awaitSteps();
            nowNs.addAndGet(Suspicion.STALL_NS * 3 / 4);
            awaitSteps();

            efa.set("fault", Fault.SILENT.number);
            awaitSteps();
            nowNs.addAndGet(Suspicion.STALL_NS * 3 / 4);
            awaitSteps();
            efa.reset();

            long failures = transport
                    .traffic()
                    .of(transport.packed().lanes().getFirst().nic())
                    .failures()
                    .sum();
            nowNs.addAndGet(Suspicion.REST_NS);
            delivery.check();
            assertThat(failures).isZero();
        }
    }

    /** The lane reads the clock once or twice for each step. */
    private void awaitSteps() {
        long enough = clockReadings.get() + 10;
        while (clockReadings.get() < enough) {
            assertThat(Thread.interrupted()).isFalse();
        }
    }
}
