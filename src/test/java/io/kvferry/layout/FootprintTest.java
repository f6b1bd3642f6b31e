package io.kvferry.layout;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import java.util.BitSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import net.jqwik.api.Example;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.statistics.Statistics;

/** Which views share bytes, against a list of the bytes. */
class FootprintTest {
    private static final Axis ONE = new Axis(0, 1, 0);

    @Property(tries = 5000, seed = "2")
    void twoSectionsAreRefusedExactlyWhenTheyShareAByte(@ForAll long seed) {
        Random random = new Random(seed);
        int blockStrideBytes = random.nextInt(30, 50);
        Layout one = randomLayout(3, blockStrideBytes, random);
        Layout other = randomLayout(3, random.nextBoolean() ? blockStrideBytes : random.nextInt(30, 50), random);
        boolean overlap = bytesOf(one, 0, 3).intersects(bytesOf(other, 0, 3));

        Throwable refusal = catchThrowable(
                () -> new GroupLayout(false, 0, Map.of("one", one, "other", other)).fittedTo(List.of(9999L)));

        assertThat(refusal != null).isEqualTo(overlap);
        Statistics.collect(overlap);
        Statistics.coverage(found -> {
            found.check(false).percentage(share -> share > 10);
        });
    }

    @Property(tries = 5000, seed = "3")
    void groupsShareHoldsExactlyWhenTheirBlocksShareBytes(@ForAll long seed) {
        Random random = new Random(seed);
        int ratio = random.nextInt(1, 4);
        int fineStrideBytes = random.nextInt(30, 50);
        Layout fine = randomLayout(3 * ratio, fineStrideBytes, random);
        Layout coarse = randomLayout(3, ratio * fineStrideBytes, random);
        boolean overlap = bytesOf(coarse, 0, 3).intersects(bytesOf(fine, 0, 3 * ratio));
        boolean strays = false;
        for (int block = 0; block < 3 * ratio; block++) {
            for (int page = 0; page < 3; page++) {
                strays |= page != block / ratio
                        && bytesOf(coarse, page, page + 1).intersects(bytesOf(fine, block, block + 1));
            }
        }
        Map<String, GroupLayout> groups = new LinkedHashMap<>(Map.of("fine", Runs.groupOf(fine)));
        groups.put("coarse", Runs.groupOf(coarse));
        PoolLayout pool = new PoolLayout(groups);

        if (strays) {
            assertThat(catchThrowable(() -> Tenancy.of(pool))).hasMessageContaining("do not line up");
        } else {
            assertThat(Tenancy.of(pool))
                    .containsEntry("fine", new Tenancy("fine", 1))
                    .containsEntry("coarse", overlap ? new Tenancy("fine", ratio) : new Tenancy("coarse", 1));
        }
        Statistics.collect(overlap && !strays);
        Statistics.coverage(found -> {
            found.check(true).percentage(share -> share > 3);
        });
    }

    @Property(tries = 3000, seed = "4")
    void longViewsWithUnequalStridesOverlapExactlyWhenTheyShareAByte(@ForAll long seed) {
        Random random = new Random(seed);
        Layout one = thinLayout(random.nextInt(1, 40), 6 * random.nextInt(1, 5), random.nextInt(200));
        Layout other = thinLayout(random.nextInt(1, 40), 4 * random.nextInt(1, 9), random.nextInt(200));

        assertThat(footprintOf(one).overlaps(footprintOf(other)))
                .isEqualTo(bytesOf(one, 0, one.blocks()).intersects(bytesOf(other, 0, other.blocks())));
    }

    @Example
    void millionsOfInterleavedBlocksAreToldApart() {
        assertThat(footprintOf(thinLayout(1 << 24, 16, 0)).overlaps(footprintOf(thinLayout(1 << 24, 32, 8))))
                .isFalse();
    }

    private static Footprint footprintOf(Layout layout) {
        return Footprint.of(layout, layout.views().getFirst());
    }

    private static Layout thinLayout(int blocks, int blockStrideBytes, int offsetBytes) {
        Format format = new Format("m", 1, 1, 1, "x", 1, "");
        View view = new View(0, offsetBytes, ONE, ONE, ONE, blockStrideBytes, 2);
        return new Layout(format, format.whole(), blocks, 2, List.of(view));
    }

    /** Two layers of three tokens a block. */
    private static Layout randomLayout(int blocks, int blockStrideBytes, Random random) {
        Format format = new Format("m", 2, 1, 1, "x", random.nextInt(1, 4), "");
        Axis layers = new Axis(0, 2, 500 + 25 * random.nextInt(2));
        int tokenStrideBytes = format.cellBytes() + random.nextInt(8);
        View view = new View(0, random.nextInt(40), layers, ONE, ONE, blockStrideBytes, tokenStrideBytes);
        return new Layout(format, format.whole(), blocks, 3, List.of(view));
    }

    private static BitSet bytesOf(Layout layout, int firstBlock, int endBlock) {
        View view = layout.views().getFirst();
        BitSet bytes = new BitSet();
        for (int block = firstBlock; block < endBlock; block++) {
            for (int cell = 0; cell < layout.shard().layers() * layout.blockTokens(); cell++) {
                long start = view.offsetBytes()
                        + cell / layout.blockTokens() * view.layers().strideBytes()
                        + block * view.blockStrideBytes()
                        + cell % layout.blockTokens() * view.tokenStrideBytes();
                bytes.set((int) start, (int) start + layout.format().cellBytes());
            }
        }
        return bytes;
    }
}
