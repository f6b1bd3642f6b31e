package io.kvferry.layout;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.ShrinkingMode;
import org.junit.jupiter.api.Test;

class FragmentsTest {
    @Property(tries = 2000, seed = "3", shrinking = ShrinkingMode.OFF)
    void anyRangesOfFragmentsGiveWhatTheOracleGives(@ForAll long seed) {
        Random random = new Random(seed);
        Format format = new Format("m", 3, 4, random.nextInt(1, 3), "x", random.nextInt(1, 9));
        int end = random.nextInt(1, 40);
        DensePool source = DensePool.random(format, new Shard(0, 3, 1, 3), end, random);
        DensePool target = random.nextBoolean()
                ? DensePool.random(format, new Shard(1, 2, 0, 3), end, random)
                : new DensePool(format, source.shard, source.blocks, source.blockTokens, source.order, random);
        TokenRange tokens = new TokenRange(random.nextInt(end) / target.blockTokens * target.blockTokens, end);
        List<Integer> from = source.someBlocks(end, random);
        List<Integer> to = target.someBlocks(tokens.count(), random);
        int maxBytes = 1 + random.nextInt(1 << random.nextInt(1, 12));
        Fragments fragments = new Fragments(
                endOf(source.layout(), 0, from),
                endOf(target.layout(), tokens.first(), to),
                List.of(source.shard.intersect(target.shard).orElseThrow()),
                tokens,
                maxBytes);
        byte[] actual = target.bytes.clone();
        long[] movedBytes = {0};

        for (long next = 0; next < fragments.count(); ) {
            long limit = Math.min(fragments.count(), next + random.nextInt(1, 20));
            next = fragments.walk(next, limit, random.nextInt(1, 200), (_, fromBytes, _, toBytes, bytes) -> {
                assertThat(bytes).isBetween(1L, (long) maxBytes);
                System.arraycopy(source.bytes, (int) fromBytes, actual, (int) toBytes, (int) bytes);
                movedBytes[0] += bytes;
            });
        }

        target.takeFrom(source, from, to, tokens);
        assertThat(Arrays.mismatch(actual, target.bytes)).isEqualTo(-1);
        assertThat(movedBytes[0]).isEqualTo(fragments.sizeBytes());
    }

    @Test
    void blocksThatAreNeighboursAtBothEndsJoin() {
        Format llama = new Format("m", 80, 1, 2, "bf16", 256);
        Layout pages = Layout.dense(llama, llama.whole(), 64, 16, "LBHNK");
        Layout tokens = Layout.dense(llama, llama.whole(), 64, 1, "LKBNH");
        List<Integer> run = IntStream.range(0, 32).boxed().toList();

        assertThat(countOf(pages, run, run.reversed())).isEqualTo(80 * 32);
        assertThat(countOf(pages, run, run)).isEqualTo(80);
        assertThat(countOf(pages, List.of(1, 2, 3, 9), List.of(5, 6, 8, 9))).isEqualTo(80 * 3);
        assertThat(countOf(tokens, run, run)).isEqualTo(80 * 2);
    }

    private static long countOf(Layout layout, List<Integer> from, List<Integer> to) {
        Fragments.End source = endOf(layout, 0, from);
        return new Fragments(
                        source,
                        endOf(layout, 0, to),
                        List.of(layout.shard()),
                        source.blocks().capacity(),
                        1 << 20)
                .count();
    }

    private static Fragments.End endOf(Layout layout, int firstToken, List<Integer> ids) {
        return new Fragments.End(layout, new BlockTable(layout, firstToken, ids));
    }
}
