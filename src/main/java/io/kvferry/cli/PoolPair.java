package io.kvferry.cli;

import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.UUID;
import java.util.function.Function;
import java.util.random.RandomGenerator;
import java.util.stream.IntStream;
import tools.jackson.databind.JsonNode;

/** A pool on each node, the source full of a known pattern, and the calls that move a request between them. */
final class PoolPair implements AutoCloseable {
    /** Where one of the two pools goes. Each end has a name of its own, as both may be on one node. */
    record End(RestNode node, String memory, String pool) {
        End(RestNode node, String memory) {
            this(node, memory, "");
        }

        private End withNewName() {
            return new End(node, memory, "bench-" + UUID.randomUUID());
        }
    }

    /** One request's shuffled blocks at each end. */
    record Request(String id, Map<Cache, int[]> from, Map<Cache, int[]> to) {}

    private static final int UPLOAD_BYTES = 8 << 20;
    private static final int TIMEOUT_MS = 300_000;

    private final Model model;
    private final Map<Cache, Pattern> patterns = new LinkedHashMap<>();
    private final End prefill;
    private final End decode;
    private final List<End> allocated = new ArrayList<>();

    PoolPair(List<Cache> caches, End prefill, End decode) {
        model = caches.getFirst().model();
        caches.forEach(cache -> patterns.put(cache, new Pattern(cache)));
        this.prefill = prefill.withNewName();
        this.decode = decode.withNewName();
    }

    void allocateAndFill() {
        allocate(prefill, model.prefillHeads);
        allocate(decode, model.heads);
        byte[] piece = new byte[UPLOAD_BYTES];
        for (Cache cache : patterns.keySet()) {
            long sizeBytes = cache.poolBytes(model.prefillHeads);
            for (long offset = 0; offset < sizeBytes; offset += piece.length) {
                Pattern.write(piece, offset);
                int length = (int) Math.min(piece.length, sizeBytes - offset);
                prefill.node().upload(bytesPath(prefill, cache) + "&offset=" + offset, piece, length);
            }
        }
    }

    private void allocate(End end, int heads) {
        Map<String, Object> groups = byGroup(cache -> cache.toJson(heads));
        end.node()
                .put(
                        "/v1/pools/" + end.pool(),
                        Map.of("memory", end.memory(), "model", model.toString(), "groups", groups));
        allocated.add(end);
    }

    private static String bytesPath(End end, Cache cache) {
        return "/v1/pools/%s/bytes?group=%s".formatted(end.pool(), cache.name());
    }

    private Map<String, Object> byGroup(Function<Cache, Object> describe) {
        Map<String, Object> groups = new LinkedHashMap<>();
        patterns.keySet().forEach(cache -> groups.put(cache.name(), describe.apply(cache)));
        return groups;
    }

    Request shuffle(RandomGenerator random) {
        return new Request(UUID.randomUUID().toString(), someBlocks(random), someBlocks(random));
    }

    private Map<Cache, int[]> someBlocks(RandomGenerator random) {
        Map<Cache, int[]> chosen = new LinkedHashMap<>();
        for (Cache cache : patterns.keySet()) {
            List<Integer> ids = new ArrayList<>(
                    IntStream.range(0, cache.poolBlocks()).boxed().toList());
            Collections.shuffle(ids, random);
            chosen.put(
                    cache,
                    ids.stream().limit(cache.requestBlocks()).mapToInt(id -> id).toArray());
        }
        return chosen;
    }

    private Map<String, Object> toJson(Map<Cache, int[]> blocks) {
        return byGroup(cache -> Map.of("blocks", idsIn(blocks, cache), "first_token", cache.firstToken()));
    }

    private static int[] idsIn(Map<Cache, int[]> blocks, Cache cache) {
        return Objects.requireNonNull(blocks.get(cache));
    }

    /** Offers whole blocks, and returns the source. */
    String offer(Request request, boolean complete) {
        Map<String, Object> offer =
                Map.of("pool", prefill.pool(), "groups", toJson(request.from()), "complete", complete);
        return prefill.node().put(offerPath(request), offer).path("source").asString();
    }

    /** The last layer completes the offer. */
    void markReady(Request request, int layers) {
        prefill.node()
                .patch(
                        offerPath(request),
                        layers < model.layers ? Map.of("ready_layers", layers) : Map.of("complete", true));
    }

    /** Returns the pull once it is done. */
    JsonNode pull(Request request, String source) {
        JsonNode pull = decode.node()
                .put(
                        "/v1/decode/pulls/%s?wait_ms=%s".formatted(request.id(), 2 * TIMEOUT_MS),
                        Map.of(
                                "pool", decode.pool(),
                                "groups", toJson(request.to()),
                                "sources", List.of(source),
                                "timeout_ms", TIMEOUT_MS));
        if (!pull.path("state").asString().equals("done")) {
            throw new CommandException(
                    "the pull failed: " + pull.at("/error/detail").asString());
        }
        return pull;
    }

    /** Notes what a move should have done, and leaves its offer final, so that the pool can be freed. */
    void settle(Request request) {
        prefill.node().delete(offerPath(request));
        patterns.forEach(
                (cache, pattern) -> pattern.noteMoved(idsIn(request.from(), cache), idsIn(request.to(), cache)));
    }

    private static String offerPath(Request request) {
        return "/v1/prefill/offers/" + request.id();
    }

    /** Compares every byte of the target pool. */
    void check() {
        patterns.forEach((cache, pattern) -> {
            try (InputStream group = decode.node().download(bytesPath(decode, cache))) {
                pattern.check(group);
            } catch (IOException e) {
                throw new CommandException("cannot read the decode pool back: " + e.getMessage());
            }
        });
    }

    @Override
    public void close() {
        allocated.forEach(end -> end.node().delete("/v1/pools/" + end.pool()));
    }
}
