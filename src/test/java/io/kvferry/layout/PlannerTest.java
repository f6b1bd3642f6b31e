package io.kvferry.layout;

import static org.assertj.core.api.Assertions.assertThat;

import io.kvferry.layout.Shelf.Moment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Random;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.ShrinkingMode;

/** Coverage, matches, plans and fragments against the oracle. Equal arrays show that no other byte changes. */
class PlannerTest {
    @SuppressWarnings("ArrayRecordComponent")
    private record Job(Match match, Fragmenter fragmenter, Slice slice, Shelf source, Shelf target, byte[] actual) {}

    private interface Mover {
        long move(Job job, Random random);
    }

    @Property(tries = 2000, seed = "1", shrinking = ShrinkingMode.OFF)
    void chunksInAnyOrderGiveWhatTheOracleGives(@ForAll long seed) {
        check(seed, PlannerTest::moveChunks);
    }

    @Property(tries = 2000, seed = "2", shrinking = ShrinkingMode.OFF)
    void anyRangesOfFragmentsGiveWhatTheOracleGives(@ForAll long seed) {
        check(seed, PlannerTest::moveFragments);
    }

    @Property(tries = 1000, seed = "3", shrinking = ShrinkingMode.OFF)
    void anyRangesOfBundlesGiveWhatTheOracleGives(@ForAll long seed) {
        check(seed, PlannerTest::moveBundles);
    }

    private static void check(long seed, Mover mover) {
        Random random = new Random(seed);
        Scenario scenario = new Scenario(seed, 1);
        Moment end = scenario.moments.getLast();
        scenario.target.forEach((group, target) -> {
            List<Shelf> sources = scenario.sources.stream()
                    .map(source -> source.get(group))
                    .filter(Objects::nonNull)
                    .toList();
            sources.forEach(source -> source.fill(0, end));
            byte[] actual = target.bytes.clone();
            int firstToken = scenario.firstMovedToken(group);
            long movedBytes = 0;

            for (Map.Entry<String, Layout> section :
                    target.toLayout().sections().entrySet()) {
                Layout own = section.getValue();
                List<Layout> theirs = sources.stream()
                        .map(source -> source.toLayout().section(section.getKey()))
                        .toList();
                List<List<Shard>> shares = Coverage.divide(
                        own.shard(),
                        theirs.stream().map(Layout::shard).toList(),
                        scenario.readerIndex,
                        scenario.readerCount);
                TokenRange cells = new TokenRange(
                        firstToken / own.tokensPerCell(), Math.ceilDiv(target.endToken, own.tokensPerCell()));
                for (int i = 0; i < sources.size(); i++) {
                    Match match = new Match(theirs.get(i), own, shares.get(i));
                    Fragmenter fragmenter = new Fragmenter(match);
                    for (Slice slice : someSlicesOf(cells, random)) {
                        movedBytes +=
                                mover.move(new Job(match, fragmenter, slice, sources.get(i), target, actual), random);
                    }
                }
            }

            assertThat(movedBytes).isEqualTo(target.fill(firstToken, end));
            assertThat(Arrays.mismatch(actual, target.bytes)).isEqualTo(-1);
        });
    }

    private static List<Slice> someSlicesOf(TokenRange cells, Random random) {
        int layer = random.nextInt(1, Scenario.LAYERS);
        int cell = random.nextInt(cells.first(), cells.end() + 1);
        TokenRange early = new TokenRange(cells.first(), cell);
        return random.nextBoolean()
                ? List.of(new Slice(0, Scenario.LAYERS, cells))
                : List.of(
                        new Slice(0, layer, early),
                        new Slice(layer, Scenario.LAYERS, early),
                        new Slice(0, Scenario.LAYERS, new TokenRange(cell, cells.end())));
    }

    private static long moveChunks(Job job, Random random) {
        int chunkBytes = 1 + random.nextInt(1 << random.nextInt(6, 17));
        Plan plan = new Plan(job.match(), job.slice(), chunkBytes);
        BlockTable from = job.source().table();
        BlockTable to = job.target().table();
        List<Plan.Chunk> chunks = new ArrayList<>(Runs.chunksOf(plan));
        Collections.shuffle(chunks, random);
        for (Plan.Chunk chunk : chunks) {
            assertThat(chunk.sizeBytes()).isBetween(1, chunkBytes);
            byte[] packed = new byte[chunk.sizeBytes()];
            Runs.of(plan, chunk, Side.SOURCE, from, random.nextBoolean())
                    .forEach(run -> run.copy(job.source().bytes, packed, Side.SOURCE));
            Runs.of(plan, chunk, Side.TARGET, to, random.nextBoolean())
                    .forEach(run -> run.copy(job.actual(), packed, Side.TARGET));
        }
        assertThat(chunks.stream().mapToLong(Plan.Chunk::sizeBytes).sum()).isEqualTo(plan.sizeBytes());
        return plan.sizeBytes();
    }

    private static long moveBundles(Job job, Random random) {
        Fragments fragments = job.fragmenter()
                .of(job.slice(), job.source().table(), job.target().table(), 1 << random.nextInt(5, 14));
        Bundles bundles = new Bundles(fragments, random.nextBoolean());
        long[] movedBytes = {0};
        for (long end = bundles.count(), first; end > 0; end = first) {
            first = random.nextLong(end);
            bundles.walk(first, end, (_, from, fromPitch, _, to, toPitch, width, rows) -> {
                for (long row = 0; row < rows; row++) {
                    System.arraycopy(
                            job.source().bytes,
                            (int) (from + row * fromPitch),
                            job.actual(),
                            (int) (to + row * toPitch),
                            (int) width);
                }
                movedBytes[0] += width * rows;
            });
        }
        assertThat(movedBytes[0]).isEqualTo(bundles.sizeBytes());
        return movedBytes[0];
    }

    private static long moveFragments(Job job, Random random) {
        int maxBytes = 1 << random.nextInt(5, 14);
        Fragments fragments = job.fragmenter()
                .of(job.slice(), job.source().table(), job.target().table(), maxBytes);
        long[] movedBytes = {0};
        for (long next = 0; next < fragments.count(); ) {
            long limit = Math.min(fragments.count(), next + random.nextInt(1, 20));
            next = fragments.walk(next, limit, random.nextInt(1, 2000), (_, fromBytes, _, toBytes, bytes) -> {
                assertThat(0 < bytes && bytes <= maxBytes).isTrue();
                System.arraycopy(job.source().bytes, (int) fromBytes, job.actual(), (int) toBytes, (int) bytes);
                movedBytes[0] += bytes;
            });
        }
        assertThat(movedBytes[0]).isEqualTo(fragments.sizeBytes());
        return movedBytes[0];
    }
}
