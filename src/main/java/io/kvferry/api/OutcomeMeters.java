package io.kvferry.api;

import io.kvferry.pool.Code;
import io.kvferry.transfer.Failure;
import io.kvferry.transfer.OfferStatus;
import io.kvferry.transfer.PullStatus;
import io.kvferry.transfer.State;
import io.kvferry.transfer.Tally;
import io.micrometer.core.instrument.Counter;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Timer;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.springframework.stereotype.Component;

/** Counts how transfers and calls end. Every series starts at zero, since rate() misses the step that makes one. */
@Component
class OutcomeMeters implements Tally {
    private static final List<String> PATHS = List.of("direct", "packed", "mapped", "mixed");
    /** From 0.25 ms to 66 s. */
    private static final Duration[] BUCKETS = LongStream.rangeClosed(0, 18)
            .mapToObj(doublings -> Duration.ofNanos(250_000L << doublings))
            .toArray(Duration[]::new);

    private record PathMeters(Counter bytes, Timer duration, Timer firstByte) {}

    private final Map<String, Counter> offers;
    private final Map<String, Counter> pulls;
    private final Map<String, Counter> refusals;
    private final Map<String, PathMeters> paths;
    private final Timer offerHeld;

    OutcomeMeters(MeterRegistry registry) {
        offers = byName(
                List.of(State.RELEASED, State.EXPIRED, State.CANCELLED),
                outcome -> Counter.builder("kvferry.offers")
                        .description("Offers that have ended")
                        .tag("outcome", outcome)
                        .register(registry));
        pulls = byName(
                Stream.concat(Stream.of(State.DONE, State.CANCELLED), Stream.of(Code.values()))
                        .toList(),
                outcome -> Counter.builder("kvferry.pulls")
                        .description("Pulls that have ended: done, cancelled, or failed with this code")
                        .tag("outcome", outcome)
                        .register(registry));
        refusals = byName(
                List.of(Code.values()),
                code -> Counter.builder("kvferry.refusals")
                        .description("REST calls that were refused")
                        .tag("code", code)
                        .register(registry));
        paths = byName(
                PATHS,
                path -> new PathMeters(
                        Counter.builder("kvferry.pull.bytes")
                                .description("The bytes of done pulls")
                                .tag("path", path)
                                .register(registry),
                        histogram("kvferry.pull.duration", "From a done pull's call to its end")
                                .tag("path", path)
                                .register(registry),
                        histogram("kvferry.pull.first.byte", "From a done pull's call until its first bytes landed")
                                .tag("path", path)
                                .register(registry)));
        offerHeld = histogram("kvferry.offer.held", "How long offers kept their blocks")
                .register(registry);
    }

    private static <M> Map<String, M> byName(Collection<?> values, Function<String, M> register) {
        return values.stream().map(Object::toString).collect(Collectors.toUnmodifiableMap(name -> name, register));
    }

    private static Timer.Builder histogram(String name, String description) {
        return Timer.builder(name).description(description).serviceLevelObjectives(BUCKETS);
    }

    private static <M> M of(Map<String, M> meters, Object value) {
        return Objects.requireNonNull(meters.get(value.toString()));
    }

    @Override
    public void onOffer(OfferStatus last, Duration held) {
        of(offers, last.state()).increment();
        offerHeld.record(held);
    }

    @Override
    public void onPull(PullStatus last, Duration elapsed) {
        of(pulls, last.error() instanceof Failure failure ? failure.code() : last.state())
                .increment();
        if (last.state() == State.DONE && last.path() instanceof String path) {
            PathMeters meters = of(paths, path);
            meters.bytes().increment((double) last.bytes());
            meters.duration().record(elapsed);
            if (last.firstByteUs() instanceof Long firstByteUs) {
                meters.firstByte().record(firstByteUs, TimeUnit.MICROSECONDS);
            }
        }
    }

    void onRefusal(Code code) {
        of(refusals, code).increment();
    }
}
