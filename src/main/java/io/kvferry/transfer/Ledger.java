package io.kvferry.transfer;

import io.kvferry.pool.Code;
import io.kvferry.pool.Pool;
import io.kvferry.pool.Problem;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Offers or pulls by their callers' ids. It makes a PUT safe to repeat, and keeps final states for a while. */
final class Ledger<T extends Transfer<S>, S> {
    private record Live<T>(String fingerprint, T transfer) {}

    /** @param fingerprint null where a DELETE came first, which answers any PUT */
    private record Ended<S>(@Nullable String fingerprint, S status) {}

    private final String noun;
    private final Function<String, S> cancelledUnseen;
    private final Map<String, Live<T>> live = new HashMap<>();
    private final Recent<String, Ended<S>> ended;
    private final Waiters waiters;

    Ledger(String noun, Function<String, S> cancelledUnseen, Timeline timeline) {
        this.noun = noun;
        this.cancelledUnseen = cancelledUnseen;
        this.ended = new Recent<>(timeline);
        this.waiters = new Waiters(timeline);
    }

    /** Returns the new transfer, or nothing if the id was already taken by the same request. */
    Optional<T> admit(String id, String fingerprint, Supplier<T> create) {
        if (knows(id)) {
            String earlier = live.get(id) instanceof Live<T> entry
                    ? entry.fingerprint()
                    : ended.get(id).map(Ended::fingerprint).orElse(fingerprint);
            if (!earlier.equals(fingerprint)) {
                throw new Problem(Code.ID_CONFLICT, "%s %s already exists, with another body".formatted(noun, id));
            }
            return Optional.empty();
        }
        if (live.size() >= Limits.MAX_LIVE || ended.size() >= Limits.MAX_RECORDS) {
            throw new Problem(
                    Code.OVERLOADED,
                    "this node has %s live %ss and %s recent ones; the limits are %s and %s"
                            .formatted(live.size(), noun, ended.size(), Limits.MAX_LIVE, Limits.MAX_RECORDS));
        }
        T transfer = create.get();
        live.put(id, new Live<>(fingerprint, transfer));
        return Optional.of(transfer);
    }

    private boolean knows(String id) {
        return live.containsKey(id) || ended.get(id).isPresent();
    }

    Optional<T> findLive(String id) {
        return Optional.ofNullable(live.get(id)).map(Live::transfer);
    }

    Optional<S> findEnded(String id) {
        return ended.get(id).map(Ended::status);
    }

    List<T> liveIn(Pool pool) {
        return live.values().stream()
                .map(Live::transfer)
                .filter(transfer -> transfer.pool().equals(pool))
                .toList();
    }

    S status(String id) {
        return findLive(id)
                .map(Transfer::status)
                .or(() -> findEnded(id))
                .orElseThrow(() -> new Problem(
                        Code.NOT_FOUND, "there is no %s %s; final ones are kept for 10 minutes".formatted(noun, id)));
    }

    /** Answers once the transfer is final, or after {@code waitMs}. */
    CompletableFuture<S> await(String id, int waitMs) {
        return waitMs > 0 && live.containsKey(id)
                ? waiters.await(id, waitMs, () -> status(id))
                : CompletableFuture.completedFuture(status(id));
    }

    void cancel(String id) {
        if (!knows(id)) {
            ended.put(id, new Ended<>(null, cancelledUnseen.apply(id)));
        }
        findLive(id).ifPresent(transfer -> transfer.cancel(null));
    }

    void onFinal(String id) {
        if (live.remove(id) instanceof Live<T>(String fingerprint, T transfer)) {
            ended.put(id, new Ended<>(fingerprint, transfer.status()));
            waiters.wake(id);
        }
    }
}
