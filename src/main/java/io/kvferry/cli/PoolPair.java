package io.kvferry.cli;

import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.random.RandomGenerator;
import java.util.stream.IntStream;
import tools.jackson.databind.JsonNode;

/**
 * A pool on each node: the source full of a known pattern, and the target with a record of what should be in it. The
 * check knows nothing of the planner.
 */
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
    record Request(String id, List<Integer> from, List<Integer> to) {}

    private static final int UPLOAD_BYTES = 8 << 20;
    private static final int UNTOUCHED = -1;
    private static final int TIMEOUT_MS = 300_000;

    private final Cache cache;
    private final End prefill;
    private final End decode;
    private final List<End> allocated = new ArrayList<>();
    private final int[] sourceOfBlock;

    PoolPair(Cache cache, End prefill, End decode) {
        this.cache = cache;
        this.prefill = prefill.withNewName();
        this.decode = decode.withNewName();
        sourceOfBlock = new int[cache.poolBlocks()];
        Arrays.fill(sourceOfBlock, UNTOUCHED);
    }

    void allocateAndFill() {
        for (End end : List.of(prefill, decode)) {
            end.node().put("/v1/pools/" + end.pool(), cache.poolRequest(end.memory()));
            allocated.add(end);
        }
        byte[] piece = new byte[UPLOAD_BYTES];
        for (long offset = 0; offset < cache.poolBytes(); offset += piece.length) {
            writePattern(piece, offset);
            int length = (int) Math.min(piece.length, cache.poolBytes() - offset);
            prefill.node().upload("/v1/pools/%s/bytes?offset=%s".formatted(prefill.pool(), offset), piece, length);
        }
    }

    /** Every 8 bytes of the source differ from all others, and none is zero. */
    private static void writePattern(byte[] piece, long offsetBytes) {
        ByteBuffer words = ByteBuffer.wrap(piece);
        for (int at = 0; at < piece.length; at += Long.BYTES) {
            words.putLong(at, (offsetBytes + at + 1) * 0x9E3779B97F4A7C15L);
        }
    }

    Request shuffle(RandomGenerator random) {
        return new Request(UUID.randomUUID().toString(), someBlocks(random), someBlocks(random));
    }

    private List<Integer> someBlocks(RandomGenerator random) {
        List<Integer> blocks =
                new ArrayList<>(IntStream.range(0, cache.poolBlocks()).boxed().toList());
        Collections.shuffle(blocks, random);
        return blocks.subList(0, cache.requestBlocks());
    }

    /** Offers and pulls whole blocks, and returns the pull once it is done. */
    JsonNode move(Request request) {
        JsonNode offer = prefill.node()
                .put("/v1/prefill/offers/" + request.id(), Map.of("pool", prefill.pool(), "blocks", request.from()));
        JsonNode pull = decode.node()
                .put(
                        "/v1/decode/pulls/%s?wait_ms=%s".formatted(request.id(), 2 * TIMEOUT_MS),
                        Map.of(
                                "pool", decode.pool(),
                                "blocks", request.to(),
                                "sources", List.of(offer.path("source")),
                                "timeout_ms", TIMEOUT_MS));
        if (!pull.path("state").asString().equals("done")) {
            throw new CommandException(
                    "the pull failed: " + pull.at("/error/detail").asString());
        }
        return pull;
    }

    /** Notes what a move should have done, and leaves its offer final, so that the pool can be freed. */
    void settle(Request request) {
        prefill.node().delete("/v1/prefill/offers/" + request.id());
        for (int i = 0; i < request.to().size(); i++) {
            sourceOfBlock[request.to().get(i)] = request.from().get(i);
        }
    }

    /** Compares every byte of the target pool. */
    void check() {
        byte[] expected = new byte[cache.fragmentBytes()];
        byte[] actual = new byte[expected.length];
        try (InputStream pool = decode.node().download("/v1/pools/%s/bytes".formatted(decode.pool()))) {
            for (long array = 0; array < cache.fragmentsPerBlock(); array++) {
                for (int block = 0; block < sourceOfBlock.length; block++) {
                    if (sourceOfBlock[block] == UNTOUCHED) {
                        Arrays.fill(expected, (byte) 0);
                    } else {
                        writePattern(expected, (array * sourceOfBlock.length + sourceOfBlock[block]) * expected.length);
                    }
                    if (pool.readNBytes(actual, 0, actual.length) < actual.length || !Arrays.equals(expected, actual)) {
                        throw new CommandException("wrong bytes in fragment %s of block %s".formatted(array, block));
                    }
                }
            }
        } catch (IOException e) {
            throw new CommandException("cannot read the decode pool back: " + e.getMessage());
        }
    }

    @Override
    public void close() {
        allocated.forEach(end -> end.node().delete("/v1/pools/" + end.pool()));
    }
}
