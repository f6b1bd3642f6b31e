package io.kvferry.api;

import static org.assertj.core.api.Assertions.assertThat;

import io.kvferry.api.TestNode.Answer;
import io.kvferry.layout.DensePool;
import io.kvferry.layout.Format;
import io.kvferry.layout.Scenario;
import io.kvferry.layout.Shard;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.IntStream;
import net.jqwik.api.Example;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.ShrinkingMode;

/** Whole transfers against the oracle. The same cases run on each provider and in each kind of memory. */
abstract class AnyLayouts {
    private final TestNode prefill;
    private final TestNode decode;
    private final String pathOfLargeCells;

    AnyLayouts(TestNode prefill, TestNode decode, String pathOfLargeCells) {
        this.prefill = prefill;
        this.decode = decode;
        this.pathOfLargeCells = pathOfLargeCells;
    }

    /** Far more of these than a GPU's copier can sift at once. */
    @Example
    void oneHeadOfEightComesOutOfEachTokenMajorPage() {
        Format format = new Format("m", 1, 8, 1, "x", 256, "");
        DensePool source = new DensePool(format, format.whole(), 600, 16, "LBNHK", new Random(1));
        DensePool target = new DensePool(format, Shard.of(0, 1, 5, 1), 600, 16, "LBNHK", new Random(2));
        List<Integer> blocks = IntStream.range(0, 600).boxed().toList().reversed();
        String offer = prefill.sourceOf(Map.of("pool", prefill.load(source), "blocks", blocks));
        String pool = decode.load(target);

        Answer pull = decode.pullToEnd(Map.of("pool", pool, "blocks", blocks, "sources", List.of(offer)));

        assertThat(pull.state()).isEqualTo("done");
        for (int token = 0; token < 600 * 16; token++) {
            System.arraycopy(source.bytes, (token * 8 + 5) * 256, target.bytes, token * 256, 256);
        }
        assertThat(Arrays.mismatch(decode.bytesOf(pool), target.bytes)).isEqualTo(-1);
    }

    @Property(tries = 80, seed = "5", shrinking = ShrinkingMode.OFF)
    void smallCellsGiveWhatTheOracleGives(@ForAll long seed) {
        Rehearsal.play(prefill, decode, new Scenario(seed, 1));
    }

    @Property(tries = 40, seed = "6", shrinking = ShrinkingMode.OFF)
    void largeCellsGiveWhatTheOracleGives(@ForAll long seed) {
        assertThat(Rehearsal.play(prefill, decode, new Scenario(seed, 4096))).isEqualTo(pathOfLargeCells);
    }
}
