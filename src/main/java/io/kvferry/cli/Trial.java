package io.kvferry.cli;

import io.kvferry.cli.PoolPair.End;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.function.Consumer;
import tools.jackson.databind.JsonNode;

/** Moves one shape between two nodes several times, timing each from the caller's offer to {@code done}. */
record Trial(Model model, Paging paging, int tokens, int repeats, End prefill, End decode) {
    private static final int WARM_UPS = 3;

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
            double gbPerS) {}

    Result run(Consumer<String> progress) {
        List<Cache> caches = Cache.allOf(model, paging, tokens);
        List<PoolPair> pairs = caches.stream()
                .map(cache -> new PoolPair(cache, prefill, decode))
                .toList();
        try (Cleanup _ = () -> pairs.forEach(PoolPair::close)) {
            progress.accept("filling");
            pairs.forEach(PoolPair::allocateAndFill);
            progress.accept("moving");
            Random random = new Random(tokens);
            List<Sample> samples = new ArrayList<>();
            for (int i = 0; i < WARM_UPS + repeats; i++) {
                samples.add(moveOnce(pairs, random));
            }
            progress.accept("checking");
            pairs.forEach(PoolPair::check);
            return summarise(caches, samples.subList(WARM_UPS, samples.size()));
        }
    }

    /** Unlike a finally block, one that fails does not hide the failure before it. */
    private interface Cleanup extends AutoCloseable {
        @Override
        void close();
    }

    private record Sample(String path, long bytes, double ms) {}

    private static Sample moveOnce(List<PoolPair> pairs, Random random) {
        Sample total = new Sample("", 0, 0);
        for (PoolPair pair : pairs) {
            PoolPair.Request request = pair.shuffle(random);
            try (Cleanup _ = () -> pair.settle(request)) {
                long startNs = System.nanoTime();
                JsonNode pull = pair.move(request);
                double ms = (System.nanoTime() - startNs) / 1e6;
                total = new Sample(
                        pull.path("path").asString(),
                        total.bytes() + pull.path("bytes").asLong(),
                        total.ms() + ms);
            }
        }
        return total;
    }

    private Result summarise(List<Cache> caches, List<Sample> samples) {
        double[] ms = samples.stream().mapToDouble(Sample::ms).sorted().toArray();
        double medianMs = (ms[(ms.length - 1) / 2] + ms[ms.length / 2]) / 2;
        Sample last = samples.getLast();
        return new Result(
                model.toString(),
                paging.toString(),
                tokens,
                prefill.memory(),
                decode.memory(),
                last.path(),
                last.bytes(),
                caches.stream()
                        .mapToLong(cache -> (long) cache.fragmentsPerBlock() * cache.requestBlocks())
                        .sum(),
                caches.getFirst().fragmentBytes(),
                medianMs,
                ms[0],
                ms[ms.length - 1],
                last.bytes() / medianMs / 1e6);
    }
}
