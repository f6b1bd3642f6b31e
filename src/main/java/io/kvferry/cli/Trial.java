package io.kvferry.cli;

import io.kvferry.cli.PoolPair.End;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import java.util.stream.DoubleStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import tools.jackson.databind.JsonNode;

/**
 * Moves one shape between two nodes several times, timing each from the caller's offer to {@code done}.
 *
 * @param prefillMs unless 0, each is also streamed from a prefill that takes this long over its layers
 */
record Trial(Model model, Paging paging, int tokens, int repeats, int prefillMs, End prefill, End decode) {
    private static final int WARM_UPS = 3;

    /**
     * @param firstByteMs from the arrival of the pull's call until bytes are in its blocks
     * @param tailMs from the last layer of a streamed request to {@code done}
     */
    record Result(
            String model,
            String layout,
            int tokens,
            String prefillMemory,
            String decodeMemory,
            String path,
            long bytes,
            long fragments,
            int fragmentBytes,
            double medianMs,
            double minMs,
            double maxMs,
            double gbPerS,
            double firstByteMs,
            @Nullable Double tailMs) {}

    private record Sample(JsonNode pull, double ms, double firstByteMs, double tailMs) {}

    /** Unlike a finally block, one that fails does not hide the failure before it. */
    private interface Cleanup extends AutoCloseable {
        @Override
        void close();
    }

    Result run(Consumer<String> progress) {
        List<Cache> caches = Cache.allOf(model, paging, tokens);
        try (PoolPair pair = new PoolPair(caches, prefill, decode)) {
            progress.accept("filling");
            pair.allocateAndFill();
            progress.accept("moving");
            Random random = new Random(tokens);
            List<Sample> samples = Stream.generate(() -> sample(pair, random))
                    .limit(WARM_UPS + (long) repeats)
                    .toList();
            progress.accept("checking");
            pair.check();
            return summarise(caches, samples.subList(WARM_UPS, samples.size()));
        }
    }

    private Sample sample(PoolPair pair, Random random) {
        double tailMs = prefillMs > 0 ? stream(pair, pair.shuffle(random)) : 0;
        PoolPair.Request request = pair.shuffle(random);
        try (Cleanup _ = () -> pair.settle(request)) {
            long startNs = System.nanoTime();
            JsonNode pull = pair.pull(request, pair.offer(request, true));
            double ms = (System.nanoTime() - startNs) / 1e6;
            return new Sample(pull, ms, pull.path("first_byte_us").asDouble() / 1e3, tailMs);
        }
    }

    private double stream(PoolPair pair, PoolPair.Request request) {
        try (Cleanup _ = () -> pair.settle(request)) {
            String source = pair.offer(request, false);
            CompletableFuture<Long> doneNs = CompletableFuture.supplyAsync(
                    () -> {
                        pair.pull(request, source);
                        return System.nanoTime();
                    },
                    Thread.ofPlatform().daemon()::start);
            long startNs = System.nanoTime();
            long prefillNs = prefillMs * 1_000_000L;
            for (int layers = 1; layers <= model.layers; layers++) {
                long dueNs = startNs + prefillNs * layers / model.layers;
                while (System.nanoTime() < dueNs) {
                    LockSupport.parkNanos(dueNs - System.nanoTime());
                }
                pair.markReady(request, layers);
            }
            // From when the last layer was due, so that a caller that fell behind gains nothing by it.
            return (doneNs.join() - startNs - prefillNs) / 1e6;
        } catch (CompletionException e) {
            throw e.getCause() instanceof CommandException cause ? cause : e;
        }
    }

    private Result summarise(List<Cache> caches, List<Sample> samples) {
        double[] ms = samples.stream().mapToDouble(Sample::ms).sorted().toArray();
        double medianMs = median(DoubleStream.of(ms));
        JsonNode last = samples.getLast().pull();
        long bytes = last.path("bytes").asLong();
        return new Result(
                model.toString(),
                paging.toString(),
                tokens,
                prefill.memory(),
                decode.memory(),
                last.path("path").asString(),
                bytes,
                caches.stream().mapToLong(Cache::fragments).sum(),
                caches.getFirst().fragmentBytes(),
                medianMs,
                ms[0],
                ms[ms.length - 1],
                bytes / medianMs / 1e6,
                median(samples.stream().mapToDouble(Sample::firstByteMs)),
                prefillMs > 0 ? median(samples.stream().mapToDouble(Sample::tailMs)) : null);
    }

    private static double median(DoubleStream values) {
        double[] sorted = values.sorted().toArray();
        return (sorted[(sorted.length - 1) / 2] + sorted[sorted.length / 2]) / 2;
    }
}
