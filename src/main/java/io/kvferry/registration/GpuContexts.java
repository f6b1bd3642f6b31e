package io.kvferry.registration;

import io.github.resilience4j.retry.Retry;
import io.github.resilience4j.retry.RetryConfig;
import io.kvferry.memory.Gpu;
import io.kvferry.memory.Segment;
import java.time.Duration;
import java.util.Iterator;
import java.util.List;
import java.util.Optional;
import java.util.function.Supplier;

/** Runs exports and registrations under the context that their memory needs, and then restores the thread's own. */
final class GpuContexts {
    /** Only a null context is retried. A query that fails, or finds other memory, would do so again. */
    private final Retry retry = Retry.of(
            "primary-context",
            RetryConfig.<Optional<Gpu.Scope>>custom()
                    .maxAttempts(2)
                    .waitDuration(Duration.ZERO)
                    .retryOnResult(Optional::isEmpty)
                    .retryOnException(_ -> false)
                    .build());

    <T> T inContextOf(Segment segment, Supplier<T> work) {
        if (!(segment.device() instanceof Gpu gpu)) {
            return work.get();
        }
        // The driver has never heard of an unmapped segment's addresses.
        boolean isMapped = segment.kind() != Segment.Kind.DMABUF_ONLY;
        try (Gpu.Scope _ = isMapped ? enter(gpu, segment.bytes().address()) : gpu.enter()) {
            return work.get();
        }
    }

    private Gpu.Scope enter(Gpu gpu, long address) {
        Iterator<Supplier<Optional<Gpu.Scope>>> attempts = List.<Supplier<Optional<Gpu.Scope>>>of(
                        () -> gpu.enterOwnerOf(address), () -> Optional.of(gpu.enter()))
                .iterator();
        return retry.executeSupplier(() -> attempts.next().get()).orElseThrow();
    }

    long retries() {
        return retry.getMetrics().getNumberOfSuccessfulCallsWithRetryAttempt();
    }
}
