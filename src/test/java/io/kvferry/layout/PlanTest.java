package io.kvferry.layout;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.sun.management.ThreadMXBean;
import io.kvferry.layout.Runs.Run;
import java.lang.management.ManagementFactory;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** How few pieces real shapes come to. */
class PlanTest {
    private static final Format LLAMA_70B = new Format("llama", 80, 8, 2, "bf16", 256, "");
    private static final Shard TP8 = Shard.of(0, 80, 0, 1);
    private static final Shard TP4 = Shard.of(0, 80, 0, 2);

    @Test
    void aBlockOfEightyLayersIsOneRun() {
        Layout layout = Layout.dense(LLAMA_70B, TP8, 4096, 16, "LBHNK");

        assertThat(gathersOf(layout, layout, 7, 3))
                .containsExactly(
                        new Run(7 * 8192, 32 << 20, 0, 8192, 8192, 80),
                        new Run(3 * 8192, 32 << 20, 655_360, 8192, 8192, 80));
    }

    @Test
    void adjacentBlocksJoin() {
        Layout layout = Layout.dense(LLAMA_70B, TP8, 64, 16, "BLHNK");

        assertThat(gathersOf(layout, layout, 4, 5, 6, 2))
                .extracting(Run::width)
                .containsExactly(3 * 655_360L, 655_360L);
    }

    @Test
    void halfTheHeadsOfConsecutiveSlotsAreOneRunForEachPart() {
        Layout source = Layout.dense(LLAMA_70B, Shard.of(0, 1, 0, 2), 4096, 1, "LKBNH");
        Layout target = Layout.dense(LLAMA_70B, Shard.of(0, 1, 1, 1), 4096, 1, "LKBNH");

        assertThat(gathersOf(source, target, IntStream.range(100, 1100).toArray()))
                .containsExactly(
                        new Run(100 * 512 + 256, 512, 0, 512, 256, 1000),
                        new Run((4096 + 100) * 512 + 256, 512, 256, 512, 256, 1000));
    }

    @Test
    void layersWithGapsBetweenTheirIdsAreStillOneRun() {
        List<Integer> threeOfFour =
                IntStream.range(0, 80).filter(id -> id % 4 < 3).boxed().toList();
        Layout layout = Layout.dense(LLAMA_70B, new Shard(threeOfFour, 0, 1), 64, 16, "LBHNK");

        assertThat(gathersOf(layout, layout, 9)).extracting(Run::rows).containsExactly(60L);
    }

    @Test
    void fragmentsThatAreNeighboursAtBothEndsJoin() {
        Layout pages = Layout.dense(LLAMA_70B, TP8, 64, 16, "LBHNK");
        Layout tokens = Layout.dense(LLAMA_70B, TP8, 64, 1, "LKBNH");
        int[] run = IntStream.range(0, 32).toArray();

        assertThat(fragmentsOf(pages, pages, run, falling(32)).count()).isEqualTo(80 * 32);
        assertThat(fragmentsOf(pages, pages, run, run).count()).isEqualTo(80);
        assertThat(fragmentsOf(pages, pages, new int[] {1, 2, 3, 9}, new int[] {5, 6, 8, 9})
                        .count())
                .isEqualTo(80 * 3);
        assertThat(fragmentsOf(tokens, tokens, run, run).count()).isEqualTo(80 * 2);
    }

    @Test
    void memoryGrowsWithBlocksAndNotWithFragments() {
        int tokens = 131_072;
        Layout source = Layout.dense(LLAMA_70B, TP4, tokens, 1, "LKBNH");
        Layout target = Layout.dense(LLAMA_70B, TP8, tokens, 1, "LKBNH");
        int[] ids = falling(tokens);
        ThreadMXBean threads = ManagementFactory.getPlatformMXBean(ThreadMXBean.class);
        long beforeBytes = threads.getCurrentThreadAllocatedBytes();

        Fragments fragments = fragmentsOf(source, target, ids, ids);
        Plan plan = new Plan(Runs.matchOf(source, target), new Slice(0, 80, new TokenRange(0, tokens)), 1 << 20);

        assertThat(threads.getCurrentThreadAllocatedBytes() - beforeBytes).isLessThan(200L * tokens);
        assertThat(fragments.count()).isEqualTo(160L * tokens);
        assertThat(plan.sizeBytes()).isEqualTo(5L << 30);
    }

    @Test
    void viewsThatCutEachOtherIntoTooManyPiecesAreRefused() {
        Format format = new Format("m", 100, 100, 1, "x", 1, "");
        Axis all = new Axis(0, 100, 1);
        Axis part = new Axis(0, 1, 0);
        List<View> byLayer = IntStream.range(0, 100)
                .mapToObj(id -> new View(id, 0, new Axis(id, 1, 0), part, all, 0, 0))
                .toList();
        List<View> byHead = IntStream.range(0, 100)
                .mapToObj(id -> new View(id, 0, all, part, new Axis(id, 1, 0), 0, 0))
                .toList();

        assertThatThrownBy(() -> Runs.matchOf(
                        new Layout(format, format.whole(), 1, 1, byLayer),
                        new Layout(format, format.whole(), 1, 1, byHead)))
                .hasMessageContaining("into over 8192 pieces");
    }

    private static int[] falling(int count) {
        return IntStream.range(0, count).map(i -> count - 1 - i).toArray();
    }

    private static List<Run> gathersOf(Layout source, Layout target, int... blocks) {
        BlockTable table = new BlockTable(Runs.groupOf(source), 0, blocks);
        Plan plan = new Plan(Runs.matchOf(source, target), Runs.allOf(table), 4 << 20);
        return Runs.chunksOf(plan).stream()
                .flatMap(chunk -> Runs.of(plan, chunk, Side.SOURCE, table, true).stream())
                .toList();
    }

    private static Fragments fragmentsOf(Layout source, Layout target, int[] from, int[] to) {
        BlockTable sourceBlocks = new BlockTable(Runs.groupOf(source), 0, from);
        return new Fragmenter(Runs.matchOf(source, target))
                .of(Runs.allOf(sourceBlocks), sourceBlocks, new BlockTable(Runs.groupOf(target), 0, to), 1 << 20);
    }
}
