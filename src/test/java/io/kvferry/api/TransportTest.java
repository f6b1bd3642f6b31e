package io.kvferry.api;

import static io.kvferry.api.TestNode.WAIT;
import static io.kvferry.api.TestNode.newId;
import static org.assertj.core.api.Assertions.assertThat;

import io.kvferry.api.TestNode.Answer;
import io.kvferry.layout.Scenario;
import io.kvferry.layout.TokenRange;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** The bytes that arrive, and the first two promises. Every provider passes these same tests, through REST alone. */
abstract class TransportTest {
    /**
     * How much a test moves, and how often. Every byte is checked over REST, which is slow to a far or emulated host.
     */
    record Scale(int largeBytes, int rounds, int seeds) {
        static final Scale FULL = new Scale(48 << 20, 6, 8);
        static final Scale SMALL = new Scale(8 << 20, 2, 8);
    }

    /** On RDMA these take one path each. */
    enum Fragment {
        LARGE(16 << 10),
        SMALL(2 << 10);

        final int sizeBytes;

        Fragment(int sizeBytes) {
            this.sizeBytes = sizeBytes;
        }
    }

    final TestNode prefill;
    final TestNode decode;
    private final Scale scale;
    private final boolean isRdma;

    TransportTest(TestNode prefill, TestNode decode, Scale scale) {
        this.prefill = prefill;
        this.decode = decode;
        this.scale = scale;
        isRdma = !decode.get("/v1/node").text("/fabric/provider").equals("tcp");
    }

    TwoPools largePools(Fragment fragment) {
        return TwoPools.ofFragments(prefill, decode, scale.largeBytes() / fragment.sizeBytes, fragment.sizeBytes);
    }

    String pathFor(Fragment fragment) {
        return isRdma && fragment == Fragment.LARGE ? "direct" : "packed";
    }

    @ParameterizedTest
    @ValueSource(ints = {1, 15, 16, 17, 3001})
    void soManyReadsAllComplete(int reads) {
        long before = LongStream.of(decode.perNic("reads")).sum();

        Answer pull = TwoPools.ofFragments(prefill, decode, reads, 4096).reverse();

        assertThat(pull.text("/path")).as("%s", pull.json()).isEqualTo(pathFor(Fragment.LARGE));
        assertThat(LongStream.of(decode.perNic("reads")).sum() - before).isEqualTo(isRdma ? reads : 0);
    }

    /** The last three fill 15, 16 and 17 messages. */
    @ParameterizedTest
    @ValueSource(ints = {1, 15, 16, 17, 15 * 512, 16 * 512, 17 * 512})
    void soManySmallFragmentsArePacked(int fragments) {
        Answer pull = TwoPools.ofFragments(prefill, decode, fragments, 2048).reverse();

        assertThat(pull.text("/path")).isEqualTo("packed");
        assertThat(pull.text("/path_reason")).contains(isRdma ? "fragments average 2048 bytes" : "tcp");
    }

    @ParameterizedTest
    @EnumSource
    void aTransferSpreadsOverAllOfItsPoolsNics(Fragment fragment) {
        TwoPools pools = largePools(fragment);
        boolean isDirect = pathFor(fragment).equals("direct");
        TestNode counting = isDirect ? decode : prefill;
        String counter = isDirect ? "read_bytes" : "packed_bytes";
        int nics = Math.max(
                1,
                decode.get("/v1/pools/" + pools.targetPool)
                        .json()
                        .at("/registration/nics")
                        .size());
        long[] before = counting.perNic(counter);

        // One NIC can finish a transfer while another is still connecting. If one never joins in, the test times out.
        long used = 0;
        while (used < nics) {
            pools.reverse();
            long[] after = counting.perNic(counter);
            used = IntStream.range(0, after.length)
                    .filter(nic -> after[nic] > before[nic])
                    .count();
        }

        assertThat(used).isEqualTo(nics);
    }

    @Test
    void anyLayoutsGiveWhatTheOracleGives() {
        for (int seed = 0; seed < scale.seeds(); seed += 2) {
            Rehearsal.play(prefill, decode, new Scenario(seed, 1));
            assertThat(Rehearsal.play(prefill, decode, new Scenario(seed + 1, 4096)))
                    .isEqualTo(pathFor(Fragment.LARGE));
        }
    }

    @ParameterizedTest
    @EnumSource
    void manyPullsAtOnceKeepTheirBytesApart(Fragment fragment) {
        TwoPools pools = largePools(fragment);
        List<Integer> from = pools.all();
        int each = from.size() / 16;
        List<String> ids = IntStream.range(0, 16).mapToObj(_ -> newId()).toList();
        for (int i = 0; i < 16; i++) {
            List<Integer> to = from.reversed().subList(i * each, (i + 1) * each);
            decode.pull(ids.get(i), pools.pullOf(to, pools.sourcePool + "/" + ids.get(i)));
        }

        IntStream.range(0, 16)
                .parallel()
                .forEach(i -> prefill.offer(ids.get(i), pools.offerOf(from.subList(i * each, (i + 1) * each))));

        assertThat(ids)
                .allMatch(id ->
                        decode.get("/v1/decode/pulls/" + id + WAIT).state().equals("done"));
        pools.assertMoved(from, from.reversed(), 0, from.size());
    }

    @ParameterizedTest
    @EnumSource
    void aNodeCanPullFromItself(Fragment fragment) {
        Answer pull =
                TwoPools.ofFragments(decode, decode, 100, fragment.sizeBytes).reverse();

        assertThat(pull.text("/path")).isEqualTo(pathFor(fragment));
    }

    @ParameterizedTest
    @EnumSource
    void blocksReusedOrFreedRightAfterTheirOfferEndsAreNeverServed(Fragment fragment) {
        TwoPools bystander = TwoPools.ofFragments(prefill, decode, 100, fragment.sizeBytes);
        for (int round = 0; round < scale.rounds(); round++) {
            TwoPools pools = largePools(fragment);
            String source = pools.offer(pools.all());
            String pull = startAndAwaitFirstBytes(pools, source);

            prefill.delete(TestNode.offerPath(source));
            if (round % 2 == 0) {
                prefill.write(pools.sourcePool, new byte[pools.source.bytes.length]);
            }
            assertThat(prefill.delete("/v1/pools/" + pools.sourcePool).status()).isEqualTo(204);

            Answer last = decode.get(pull + WAIT);
            if (last.state().equals("done")) {
                pools.target.takeFrom(
                        pools.source, pools.all(), pools.all().reversed(), new TokenRange(0, pools.source.blocks));
                assertThat(Arrays.mismatch(decode.bytesOf(pools.targetPool), pools.target.bytes))
                        .isEqualTo(-1);
            } else {
                last.assertFailed("offer_cancelled", "may be reused");
            }
            decode.delete("/v1/pools/" + pools.targetPool);
            bystander.reverse();
        }
    }

    @ParameterizedTest
    @EnumSource
    void noByteLandsOnceAPullIsFinal(Fragment fragment) {
        TwoPools pools = largePools(fragment);
        TwoPools later = largePools(fragment);
        for (int round = 0; round < scale.rounds(); round++) {
            String pull = startAndAwaitFirstBytes(pools, pools.offer(pools.all()));

            Answer last = decode.delete(pull + WAIT);
            decode.write(pools.targetPool, pools.target.bytes);
            // Anything still in the fabric is ahead of this transfer, on the same connections.
            later.reverse();

            assertThat(last.state()).isIn("cancelled", "done");
            pools.assertNothingElseChanged();
            assertThat(decode.get(pull).json().get("bytes"))
                    .isEqualTo(last.json().get("bytes"));
        }
    }

    private String startAndAwaitFirstBytes(TwoPools pools, String source) {
        String id = newId();
        Answer pull = decode.pull(id, pools.pullOf(pools.all().reversed(), source));
        while (pull.state().equals("running") && pull.json().path("bytes").asLong() == 0) {
            pull = decode.get("/v1/decode/pulls/" + id);
        }
        return "/v1/decode/pulls/" + id;
    }
}
