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

/** A pool of noise on each of two nodes, with 16 blocks of 4 tokens. */
final class TwoPools {
    static final Format FORMAT = new Format("test", 3, 4, 2, "bf16", 32);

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
        this.prefill = prefill;
        this.decode = decode;
        source = new DensePool(format, format.whole(), 16, 4, "LBHNK", new Random(1));
        target = new DensePool(format, format.whole(), 16, 4, "LBHNK", new Random(2));
        sourcePool = prefill.load(source);
        targetPool = decode.load(target);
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
