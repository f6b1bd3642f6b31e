package io.kvferry.api;

import static io.kvferry.api.TestNode.WAIT;
import static io.kvferry.api.TestNode.newId;
import static org.assertj.core.api.Assertions.assertThat;

import io.kvferry.api.TestNode.Answer;
import io.kvferry.layout.DensePool;
import io.kvferry.layout.Format;
import io.kvferry.layout.Shard;
import io.kvferry.layout.TokenRange;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.IntStream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.ShrinkingMode;
import org.junit.jupiter.api.Test;

/** The bytes that arrive, and the first two promises. */
class TransferTest {
    /** 48 MiB in each pool, so that a transfer is many chunks on every lane. */
    private static final Format LARGE = new Format("test", 3, 4, 2, "bf16", 32 << 10);

    private static final List<Integer> ALL = IntStream.range(0, 16).boxed().toList();

    private final TestNode prefill = TestNode.prefill();
    private final TestNode decode = TestNode.decode();

    @Test
    void aRequestArrivesAndItsOfferIsReleased() {
        TwoPools pools = new TwoPools();
        String source = pools.offer(List.of(7, 3, 9), "tokens", 10);

        Answer pull = pools.pull(List.of(12, 0, 5, 1), source);

        assertThat(pull.state()).isEqualTo("done");
        assertThat(pull.text("/path")).isEqualTo("packed");
        assertThat(pull.json().path("bytes").asLong()).isEqualTo(10 * 3 * 4 * 2 * 32);
        pools.assertMoved(List.of(7, 3, 9), List.of(12, 0, 5), 0, 10);
        assertThat(pools.stateOf(source, WAIT)).isEqualTo("released");
    }

    @Property(tries = 40, seed = "6", shrinking = ShrinkingMode.OFF)
    void anyLayoutsGiveWhatTheOracleGives(@ForAll long seed) {
        Random random = new Random(seed);
        Format format =
                new Format("m", 3, 4, random.nextInt(1, 3), "x", 1 + random.nextInt(1 << random.nextInt(4, 16)));
        int end = random.nextInt(1, 40);
        DensePool target = DensePool.random(format, new Shard(1, 2, 1, 3), end, random);
        TokenRange tokens = new TokenRange(random.nextInt(end) / target.blockTokens * target.blockTokens, end);
        List<Integer> to = target.someBlocks(tokens.count(), random);
        String pool = decode.load(target);
        List<String> sources = new ArrayList<>();
        for (Shard shard : List.of(new Shard(0, 3, 0, 2), new Shard(0, 3, 2, 2), new Shard(0, 1, 0, 4))) {
            DensePool source = DensePool.random(format, shard, end, random);
            List<Integer> from = source.someBlocks(end, random);
            sources.add(prefill.sourceOf(Map.of("pool", prefill.load(source), "blocks", from, "tokens", end)));
            target.takeFrom(source, from, to, tokens);
        }

        Answer pull =
                decode.pullToEnd(Map.of("pool", pool, "blocks", to, "sources", sources, "first_token", tokens.first()));

        assertThat(pull.state()).isEqualTo("done");
        assertThat(Arrays.mismatch(decode.bytesOf(pool), target.bytes)).isEqualTo(-1);
        for (String source : sources) {
            assertThat(prefill.get(TestNode.offerPath(source) + WAIT).state()).isEqualTo("released");
            prefill.delete("/v1/pools/" + source.substring(0, source.indexOf('/')));
        }
        decode.delete("/v1/pools/" + pool);
    }

    @Test
    void manyPullsAtOnceKeepTheirBytesApart() {
        TwoPools pools = new TwoPools(prefill, decode, LARGE);
        List<String> ids = new ArrayList<>();
        for (int block : ALL) {
            ids.add(newId());
            decode.pull(ids.getLast(), pools.pullOf(List.of(15 - block), pools.sourcePool + "/" + ids.getLast()));
        }

        ALL.parallelStream().forEach(block -> prefill.offer(ids.get(block), pools.offerOf(List.of(block))));

        assertThat(ids)
                .allMatch(id ->
                        decode.get("/v1/decode/pulls/" + id + WAIT).state().equals("done"));
        pools.assertMoved(ALL, ALL.reversed(), 0, 64);
    }

    @Test
    void aNodeCanPullFromItself() {
        TwoPools pools = new TwoPools(decode, decode, TwoPools.FORMAT);

        assertThat(pools.pull(List.of(2), pools.offer(List.of(5))).state()).isEqualTo("done");
        pools.assertMoved(List.of(5), List.of(2), 0, 4);
    }

    @Test
    void blocksReusedRightAfterTheirOfferEndsAreNeverServed() {
        TwoPools pools = new TwoPools(prefill, decode, LARGE);
        byte[] reused = new byte[pools.source.bytes.length];

        for (int round = 0; round < 8; round++) {
            prefill.write(pools.sourcePool, pools.source.bytes);
            String source = pools.offer(ALL);
            String pull = startAndAwaitFirstBytes(pools, source);

            prefill.delete(TestNode.offerPath(source));
            prefill.write(pools.sourcePool, reused);

            Answer last = decode.get(pull + WAIT);

            if (last.state().equals("done")) {
                assertThat(Arrays.mismatch(decode.bytesOf(pools.targetPool), pools.source.bytes))
                        .isEqualTo(-1);
            } else {
                last.assertFailed("offer_cancelled", "may be reused");
            }
        }
    }

    @Test
    void noByteLandsOnceAPullIsFinal() {
        TwoPools pools = new TwoPools(prefill, decode, LARGE);
        TwoPools later = new TwoPools(prefill, decode, LARGE);
        for (int round = 0; round < 8; round++) {
            decode.write(pools.targetPool, pools.target.bytes);
            String pull = startAndAwaitFirstBytes(pools, pools.offer(ALL));

            Answer last = decode.delete(pull + WAIT);
            // Anything still in the fabric is ahead of this transfer, on the same connections.
            assertThat(later.pull(ALL, later.offer(ALL)).state()).isEqualTo("done");

            assertThat(last.state()).isIn("cancelled", "done");
            assertThat(changedCellBytes(pools))
                    .isEqualTo(last.json().path("bytes").asLong());
        }
    }

    private long changedCellBytes(TwoPools pools) {
        byte[] now = decode.bytesOf(pools.targetPool);
        int cell = LARGE.cellBytes();
        return cell
                * IntStream.iterate(0, at -> at < now.length, at -> at + cell)
                        .filter(at -> !Arrays.equals(now, at, at + cell, pools.target.bytes, at, at + cell))
                        .count();
    }

    private String startAndAwaitFirstBytes(TwoPools pools, String source) {
        String id = newId();
        Answer pull = decode.pull(id, pools.pullOf(ALL, source));
        while (pull.state().equals("running") && pull.json().path("bytes").asLong() == 0) {
            pull = decode.get("/v1/decode/pulls/" + id);
        }
        return "/v1/decode/pulls/" + id;
    }

    @Test
    void aRestartedSourceFailsOldPullsAndServesNewOnes() {
        TestNode first = new TestNode();
        TwoPools old = new TwoPools(first, decode, TwoPools.FORMAT);
        assertThat(old.pull(List.of(0), old.offer(List.of(0))).state()).isEqualTo("done");
        String stale = old.offer(List.of(1));
        String waiting = newId();
        decode.pull(waiting, old.pullOf(List.of(2), old.sourcePool + "/never-made"));

        first.close();

        assertThat(decode.get("/v1/decode/pulls/" + waiting + WAIT).text("/error/code"))
                .isIn("peer_lost", "pool_closed");
        old.pull(List.of(1), stale).assertFailed("peer_unreachable", "refused");
        try (TestNode second = new TestNode("--server.port=" + first.url().getPort())) {
            old.pull(List.of(1), stale).assertFailed("peer_restarted", "has restarted");
            TwoPools fresh = new TwoPools(second, decode, TwoPools.FORMAT);
            assertThat(fresh.pull(List.of(3), fresh.offer(List.of(4))).state()).isEqualTo("done");
            fresh.assertMoved(List.of(4), List.of(3), 0, 4);
        }
    }

    @Test
    void theLibraryIsTheOneThatWasChosen() {
        Answer node = decode.get("/v1/node");

        assertThat(node.text("/fabric/header_version")).isEqualTo(System.getProperty("libfabric.headers.version"));
        assertThat(node.text("/fabric/library_version")).isEqualTo(System.getProperty("libfabric.library.version"));
    }
}
