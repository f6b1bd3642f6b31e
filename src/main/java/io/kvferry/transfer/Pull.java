package io.kvferry.transfer;

import io.kvferry.layout.BlockTable;
import io.kvferry.layout.Coverage;
import io.kvferry.layout.Layout;
import io.kvferry.layout.Shard;
import io.kvferry.layout.TokenRange;
import io.kvferry.path.Course;
import io.kvferry.path.Transport;
import io.kvferry.peer.Addresses.Source;
import io.kvferry.peer.Message.Initiators;
import io.kvferry.peer.Peers;
import io.kvferry.pool.BlockHolds.Holder;
import io.kvferry.pool.Code;
import io.kvferry.pool.Pool;
import io.kvferry.pool.Problem;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Fills blocks from offers. It opens every source, checks that they cover its shard, receives, and is done once each
 * source that it read has confirmed. Whatever the outcome, it stays running until no more bytes can land.
 */
final class Pull implements Transfer<PullStatus>, Leg.Observer {
    private record Outcome(State state, @Nullable Failure failure) {}

    private final String id;
    private final Pool pool;
    private final BlockTable blocks;
    private final Transport transport;
    private final Timeline timeline;
    private final Consumer<Pull> onFinal;
    private final List<Leg> legs = new ArrayList<>();
    private final Optional<Initiators> initiators;
    private final long startedAtMs;
    private final Future<?> timer;

    private @Nullable TokenRange tokens;
    /** Decided, though perhaps not yet shown. */
    private @Nullable Outcome outcome;

    private boolean drained;

    Pull(String id, Pool pool, PullSpec spec, Transport transport, Timeline timeline, Consumer<Pull> onFinal) {
        this.id = id;
        this.pool = pool;
        this.transport = transport;
        this.timeline = timeline;
        this.onFinal = onFinal;
        blocks = pool.blockTable(spec.firstToken(), spec.blocks());
        initiators = transport.direct().initiatorsFor(pool);
        pool.holds().take(blocks, Holder.PULL);
        pool.retain();
        startedAtMs = timeline.nowMs();
        timer = timeline.after(spec.timeoutMs(), () -> onTimeout(spec.timeoutMs()));
    }

    void start(List<Source> sources, PullSpec spec, Peers peers) {
        sources.forEach(source -> legs.add(new Leg(source, spec.reader(), peers, timeline, this)));
        legs.forEach(declines() ? Leg::decline : leg -> leg.open(initiators));
    }

    private boolean declines() {
        return blocks.size() == 0;
    }

    @Override
    public void onProgress() {
        try {
            if (allAt(Leg.Step.OPENED)) {
                receive();
            }
            if (allAt(Leg.Step.SETTLED)) {
                end(State.DONE, null);
            }
        } catch (RuntimeException e) {
            end(State.FAILED, Failure.of(e));
        }
    }

    private boolean allAt(Leg.Step step) {
        return legs.stream().allMatch(leg -> leg.step() == step);
    }

    /** Nothing moves unless everything fits. */
    private void receive() {
        List<Layout> layouts = legs.stream().map(leg -> leg.opened().layout()).toList();
        List<List<Shard>> shares =
                Problem.unlessFitting(Code.LAYOUT_MISMATCH, () -> Coverage.divide(pool.layout(), layouts));
        TokenRange wanted = wantedTokens();
        List<Runnable> starts = new ArrayList<>();
        for (int i = 0; i < legs.size(); i++) {
            Leg leg = legs.get(i);
            Transport.Want want = new Transport.Want(pool, blocks, shares.get(i), wanted, initiators);
            if (want.share().isEmpty() || wanted.count() == 0) {
                starts.add(leg::settle);
            } else {
                Course course = transport.choose(want, leg.opened());
                starts.add(() -> leg.receive(want, course));
            }
        }
        tokens = wanted;
        starts.forEach(Runnable::run);
    }

    private TokenRange wantedTokens() {
        TokenRange room = blocks.capacity();
        int end = legs.getFirst().opened().tokens().end();
        for (Leg leg : legs) {
            TokenRange offered = leg.opened().tokens();
            if (offered.end() != end) {
                throw new Problem(
                        Code.RANGE_MISMATCH,
                        "one offer ends at token %s and another at %s".formatted(end, offered.end()));
            }
            if (room.first() < offered.first() || room.first() > end) {
                throw new Problem(
                        Code.RANGE_MISMATCH,
                        "first_token is %s, but an offer holds tokens %s to %s"
                                .formatted(room.first(), offered.first(), end));
            }
        }
        if (room.end() < end) {
            throw new Problem(
                    Code.INVALID_BLOCKS,
                    "too few blocks: the offers end at token %s, and %s blocks end at token %s"
                            .formatted(end, blocks.size(), room.end()));
        }
        return new TokenRange(room.first(), end);
    }

    @Override
    public void onFailed(Leg leg, Failure failure) {
        end(State.FAILED, new Failure(failure.code(), nameOf(leg) + ": " + failure.detail()));
    }

    private void onTimeout(int timeoutMs) {
        Leg late = legs.stream()
                .filter(leg -> leg.step() != Leg.Step.SETTLED && leg.step() != Leg.Step.OPENED)
                .findFirst()
                .orElse(legs.getFirst());
        String detail = "%s: still waiting for %s after %s ms, with %s bytes in"
                .formatted(nameOf(late), late.awaited(), timeoutMs, copiedBytes());
        end(State.FAILED, new Failure(Code.TIMEOUT, detail));
    }

    /** A source is a credential, so errors give its place in the list instead. */
    private String nameOf(Leg leg) {
        return "sources[" + legs.indexOf(leg) + "]";
    }

    @Override
    public void cancel(@Nullable Failure cause) {
        end(cause == null ? State.CANCELLED : State.FAILED, cause);
    }

    private void end(State state, @Nullable Failure failure) {
        if (outcome != null) {
            return;
        }
        outcome = new Outcome(state, failure);
        timer.cancel(false);
        if (!declines()) {
            legs.forEach(state == State.FAILED ? Leg::abandon : Leg::release);
        }
        CompletableFuture<Void> stopped =
                CompletableFuture.allOf(legs.stream().map(Leg::stop).toArray(CompletableFuture<?>[]::new));
        if (stopped.isDone()) {
            onDrained();
        } else {
            var _ = stopped.thenRun(() -> timeline.execute(this::onDrained));
        }
    }

    private void onDrained() {
        drained = true;
        pool.holds().giveBack(blocks, Holder.PULL);
        onFinal.accept(this);
        pool.release();
    }

    private Stream<String> ofLegs(Function<Leg, String> text) {
        return legs.stream().map(text).filter(found -> !found.isEmpty()).distinct();
    }

    private long copiedBytes() {
        return legs.stream().mapToLong(Leg::copiedBytes).sum();
    }

    @Override
    public Pool pool() {
        return pool;
    }

    @Override
    public PullStatus status() {
        Outcome shown = drained && outcome != null ? outcome : new Outcome(State.RUNNING, null);
        return new PullStatus(
                id,
                shown.state(),
                pool.name(),
                tokens == null
                        ? null
                        : ofLegs(Leg::path).reduce((_, _) -> "mixed").orElse("packed"),
                ofLegs(Leg::pathReason).findFirst().orElse(null),
                tokens == null ? null : tokens.end(),
                copiedBytes(),
                timeline.nowMs() - startedAtMs,
                shown.failure());
    }
}
