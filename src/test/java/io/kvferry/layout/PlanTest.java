package io.kvferry.layout;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.function.Consumer;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import org.junit.jupiter.api.Test;

class PlanTest {
    private static final Format LLAMA_70B_TP8 = new Format("llama", 80, 1, 2, "bf16", 256);

    private record Run(long poolOffset, long poolPitch, long packedOffset, long packedPitch, long width, long rows) {
        void copy(byte[] pool, byte[] packed, Side side) {
            for (int row = 0; row < rows; row++) {
                int inPool = (int) (poolOffset + row * poolPitch);
                int inPacked = (int) (packedOffset + row * packedPitch);
                if (side == Side.SOURCE) {
                    System.arraycopy(pool, inPool, packed, inPacked, (int) width);
                } else {
                    System.arraycopy(packed, inPacked, pool, inPool, (int) width);
                }
            }
        }
    }

    private record Sink(boolean wantsFewRuns, Consumer<Run> runs) implements RunSink {
        @Override
        public void run(int segment, long offset, long pitch, long packed, long packedPitch, long width, long rows) {
            runs.accept(new Run(offset, pitch, packed, packedPitch, width, rows));
        }
    }

    @Property(tries = 3000, seed = "1")
    void anyLayoutsGiveWhatTheOracleGivesAndChangeNothingElse(@ForAll long seed) {
        Random random = new Random(seed);
        Format format = new Format(
                "m", random.nextInt(1, 6), random.nextInt(1, 6), random.nextInt(1, 4), "x", random.nextInt(1, 20));
        int end = random.nextInt(1, 30);
        DensePool target = DensePool.random(format, randomShard(format, random), end, random);
        TokenRange tokens = new TokenRange(random.nextInt(end) / target.blockTokens * target.blockTokens, end);
        List<Integer> targetBlocks = target.someBlocks(tokens.count(), random);
        List<DensePool> sources = List.of(
                DensePool.random(format, randomShard(format, random), end, random),
                DensePool.random(format, randomShard(format, random), end, random),
                DensePool.random(format, format.whole(), end, random));
        List<List<Shard>> shares = Coverage.divide(
                target.layout(), sources.stream().map(DensePool::layout).toList());
        byte[] actual = target.bytes.clone();
        long movedBytes = 0;

        // In reverse, so that the oracle ends with the first holder's cells too.
        for (int i = sources.size() - 1; i >= 0; i--) {
            DensePool source = sources.get(i);
            List<Integer> sourceBlocks = source.someBlocks(end, random);
            int chunkBytes = 1 + random.nextInt(1 << random.nextInt(3, 13));
            Plan plan = new Plan(source.layout(), target.layout(), shares.get(i), tokens, chunkBytes);
            for (Plan.Chunk chunk : chunksOf(plan).reversed()) {
                byte[] packed = new byte[chunk.sizeBytes()];
                plan.walk(
                        chunk,
                        Side.SOURCE,
                        new BlockTable(source.layout(), 0, sourceBlocks),
                        new Sink(random.nextBoolean(), run -> run.copy(source.bytes, packed, Side.SOURCE)));
                plan.walk(
                        chunk,
                        Side.TARGET,
                        new BlockTable(target.layout(), tokens.first(), targetBlocks),
                        new Sink(random.nextBoolean(), run -> run.copy(actual, packed, Side.TARGET)));
                assertThat(chunk.sizeBytes()).isBetween(1, chunkBytes);
                movedBytes += chunk.sizeBytes();
            }
            target.takeFrom(source, sourceBlocks, targetBlocks, tokens);
        }

        assertThat(actual).isEqualTo(target.bytes);
        assertThat(movedBytes).isEqualTo(target.shard.area() * format.parts() * format.cellBytes() * tokens.count());
    }

    @Test
    void aBlockOfEightyLayersIsOneRun() {
        Layout layout = Layout.dense(LLAMA_70B_TP8, LLAMA_70B_TP8.whole(), 4096, 16, "LBHNK");

        assertThat(runsOf(layout, List.of(7, 3)))
                .containsExactly(
                        new Run(7 * 8192, 32 << 20, 0, 8192, 8192, 80),
                        new Run(3 * 8192, 32 << 20, 655_360, 8192, 8192, 80));
    }

    @Test
    void adjacentBlocksJoin() {
        Layout layout = Layout.dense(LLAMA_70B_TP8, LLAMA_70B_TP8.whole(), 64, 16, "BLHNK");

        assertThat(runsOf(layout, List.of(4, 5, 6, 2))).extracting(Run::width).containsExactly(3 * 655_360L, 655_360L);
    }

    @Test
    void aMismatchNamesBothValues() {
        Format other = new Format("llama", 80, 1, 2, "fp8", 128);

        assertThatThrownBy(() -> Coverage.divide(
                        Layout.dense(other, other.whole(), 1, 1, "LBHNK"),
                        List.of(Layout.dense(LLAMA_70B_TP8, LLAMA_70B_TP8.whole(), 1, 1, "LBHNK"))))
                .hasMessage("dtype is fp8 here and bf16 at the source; cell_bytes is 128 here and 256 at the source");
    }

    private static List<Run> runsOf(Layout layout, List<Integer> blocks) {
        BlockTable table = new BlockTable(layout, 0, blocks);
        Plan plan = new Plan(layout, layout, List.of(layout.shard()), table.capacity(), 4 << 20);
        List<Run> runs = new ArrayList<>();
        chunksOf(plan).forEach(chunk -> plan.walk(chunk, Side.SOURCE, table, new Sink(true, runs::add)));
        return runs;
    }

    private static List<Plan.Chunk> chunksOf(Plan plan) {
        List<Plan.Chunk> chunks = new ArrayList<>();
        for (long tile = 0; tile < plan.tiles(); tile = chunks.getLast().endTile()) {
            chunks.add(plan.chunkAt(tile));
        }
        return chunks;
    }

    private static Shard randomShard(Format format, Random random) {
        int layer = random.nextInt(format.layers());
        int head = random.nextInt(format.kvHeads());
        return new Shard(
                layer, random.nextInt(format.layers() - layer) + 1, head, random.nextInt(format.kvHeads() - head) + 1);
    }
}
