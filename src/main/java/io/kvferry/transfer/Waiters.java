package io.kvferry.transfer;

import io.kvferry.pool.Problem;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.function.Supplier;

/** Long polls, each of which is answered when its key is woken or its time is up. */
final class Waiters {
    private final Timeline timeline;
    private final Map<String, Set<Waiter<?>>> byKey = new HashMap<>();

    Waiters(Timeline timeline) {
        this.timeline = timeline;
    }

    static void requireValid(int waitMs) {
        Problem.requireRange("wait_ms", waitMs, 0, Limits.MAX_DURATION_MS);
    }

    <T> CompletableFuture<T> await(String key, int waitMs, Supplier<T> answer) {
        Waiter<T> waiter = new Waiter<>(key, waitMs, answer);
        byKey.computeIfAbsent(key, _ -> new LinkedHashSet<>()).add(waiter);
        return waiter.result;
    }

    void wake(String key) {
        if (byKey.remove(key) instanceof Set<Waiter<?>> waiters) {
            waiters.forEach(Waiter::answer);
        }
    }

    private final class Waiter<T> {
        private final CompletableFuture<T> result = new CompletableFuture<>();
        private final Supplier<T> answer;
        private final Future<?> timer;

        Waiter(String key, int waitMs, Supplier<T> answer) {
            this.answer = answer;
            timer = timeline.after(waitMs, () -> {
                byKey.computeIfPresent(key, (_, waiters) -> waiters.remove(this) && waiters.isEmpty() ? null : waiters);
                answer();
            });
        }

        void answer() {
            timer.cancel(false);
            var _ = result.completeAsync(answer, Runnable::run);
        }
    }
}
