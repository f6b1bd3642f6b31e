package io.kvferry.api;

import static org.assertj.core.api.Assertions.assertThat;

import io.kvferry.layout.DensePool;
import io.kvferry.layout.Format;
import io.kvferry.layout.TokenRange;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.IntStream;

/** A pool of noise on each of two nodes, by default with 16 blocks of 4 tokens. */
final class TwoPools {
    static final Format FORMAT = new Format("test", 3, 4, 2, "bf16", 32, "");

    final TestNode prefill;
    final TestNode decode;
    final DensePool source;
    final DensePool target;
    final String sourcePool;
    final String targetPool;

    TwoPools() {
        this(TestNode.prefill(), TestNode.decode(), FORMAT);
    }

    TwoPools(TestNode prefill, TestNode decode, Format format) {
        this(prefill, decode, format, 16, 4);
    }

    TwoPools(TestNode prefill, TestNode decode, Format format, int blocks, int blockTokens) {
        this.prefill = prefill;
        this.decode = decode;
        source = new DensePool(format, format.whole(), blocks, blockTokens, "LBHNK", new Random(1));
        target = new DensePool(format, format.whole(), blocks, blockTokens, "LBHNK", new Random(2));
        sourcePool = prefill.load(source);
        targetPool = decode.load(target);
    }

    /** Pools in which each block is one fragment. */
    static TwoPools ofFragments(TestNode prefill, TestNode decode, int count, int sizeBytes) {
        return new TwoPools(prefill, decode, new Format("test", 1, 1, 1, "x", sizeBytes, ""), count, 1);
    }

    List<Integer> all() {
        return IntStream.range(0, source.blocks).boxed().toList();
    }

    /** Starts to move all blocks, in reverse so that no two join. Returns the pull's path. */
    String startReversing() {
        String id = TestNode.newId();
        decode.pull(id, pullOf(all().reversed(), offer(all()), "timeout_ms", 60_000))
                .state();
        return "/v1/decode/pulls/" + id;
    }

    TestNode.Answer assertReversed(String pullPath) {
        TestNode.Answer pull = decode.get(pullPath + TestNode.WAIT);
        assertThat(pull.state()).as("%s", pull.json()).isEqualTo("done");
        assertThat(pull.json().path("bytes").asLong()).isEqualTo(source.bytes.length);
        assertMoved(all(), all().reversed(), 0, source.blocks * source.blockTokens);
        return pull;
    }

    TestNode.Answer reverse() {
        return assertReversed(startReversing());
    }

    Map<String, Object> offerOf(List<Integer> blocks, Object... moreFields) {
        return with(Map.of("pool", sourcePool, "blocks", blocks), moreFields);
    }

    Map<String, Object> pullOf(List<Integer> blocks, String from, Object... moreFields) {
        return with(Map.of("pool", targetPool, "blocks", blocks, "sources", List.of(from)), moreFields);
    }

    /** Returns the source of a new offer. */
    String offer(List<Integer> blocks, Object... moreFields) {
        return prefill.sourceOf(offerOf(blocks, moreFields));
    }

    TestNode.Answer pull(List<Integer> blocks, String from, Object... moreFields) {
        return decode.pullToEnd(pullOf(blocks, from, moreFields));
    }

    String stateOf(String offerSource, String query) {
        return prefill.get(TestNode.offerPath(offerSource) + query).state();
    }

    void assertMoved(List<Integer> from, List<Integer> to, int firstToken, int endToken) {
        target.takeFrom(source, from, to, new TokenRange(firstToken, endToken));
        assertNothingElseChanged();
    }

    void assertNothingElseChanged() {
        assertThat(Arrays.mismatch(decode.bytesOf(targetPool), target.bytes)).isEqualTo(-1);
        assertThat(Arrays.mismatch(prefill.bytesOf(sourcePool), source.bytes)).isEqualTo(-1);
    }

    static Map<String, Object> with(Map<String, Object> body, Object... namesAndValues) {
        Map<String, Object> more = new HashMap<>(body);
        for (int i = 0; i < namesAndValues.length; i += 2) {
            more.put((String) namesAndValues[i], namesAndValues[i + 1]);
        }
        return more;
    }
}
