package io.kvferry.path;

import io.kvferry.fabric.Provider;
import io.kvferry.fabric.TestFabric;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import java.util.function.LongSupplier;
import java.util.stream.IntStream;

/**
 * More chunks come to a frozen lane than it has slots, and their senders close their endpoints before it wakes. ofi_rxm
 * then holds announcements of messages whose connections have gone. This runs on a host with Soft-RoCE.
 */
public final class FrozenTargetTrial {
    public static final String PASSED = "every byte is right";

    private static final int SENDERS = 6;

    private static volatile Duration nextPause = Duration.ZERO;

    private FrozenTargetTrial() {}

    public static void main(String[] arguments) {
        PackedPath target = open(() -> {
            Duration pause = nextPause;
            nextPause = Duration.ZERO;
            LockSupport.parkNanos(pause.toNanos());
            return System.nanoTime();
        });
        List<PackedPath> senders = IntStream.range(0, SENDERS)
                .mapToObj(_ -> open(System::nanoTime))
                .toList();
        for (Duration pause : List.of(Duration.ZERO, Duration.ofSeconds(4))) {
            List<Delivery> deliveries = senders.stream()
                    .map(sender -> new Delivery(sender, target, 3))
                    .toList();
            nextPause = pause;
            deliveries.forEach(Delivery::send);
            deliveries.forEach(Delivery::check);
        }
        System.out.println(PASSED);
    }

    private static PackedPath open(LongSupplier clockNs) {
        return TestFabric.transport(TestFabric.open(Provider.VERBS, Path.of("/"), "rxe0"), clockNs)
                .packed();
    }
}
