package io.kvferry.memory;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import org.junit.jupiter.api.Test;

class RowPairerTest {
    private static final int ALLOCATION_BYTES = 1000;
    private static final int MAX_PITCH_BYTES = 700;

    @Property(tries = 500, seed = "4")
    void everyByteGoesWhereItsRowSaidInCopiesThatCudaAllows(@ForAll long seed) {
        Random random = new Random(seed);
        Map<Long, Long> expected = new HashMap<>();
        Map<Long, Long> actual = new HashMap<>();
        RowPairer pairer = new RowPairer(MAX_PITCH_BYTES, (vram, vramPitch, host, hostPitch, width) -> {
            assertThat(vramPitch).isBetween(width, (long) MAX_PITCH_BYTES);
            assertThat(hostPitch).isBetween(width, (long) MAX_PITCH_BYTES);
            assertThat((vram + vramPitch) / ALLOCATION_BYTES).isEqualTo(vram / ALLOCATION_BYTES);
            for (long at = 0; at < width; at++) {
                actual.put(vram + at, host + at);
                actual.put(vram + vramPitch + at, host + hostPitch + at);
            }
        });
        long host = 0;
        for (int allocation = 0; allocation < 3; allocation++) {
            int width = random.nextInt(2, 11);
            List<Integer> rows = shuffled(100, random);
            if (random.nextInt(4) == 0) {
                rows.sort(Collections.reverseOrder());
            }
            for (int row : rows) {
                long vram = (long) allocation * ALLOCATION_BYTES + row * 10L;
                pairer.add(allocation, vram, host, width);
                for (int at = 0; at < width; at++) {
                    expected.put(vram + at, host++);
                }
            }
        }

        pairer.flush();

        assertThat(actual).isEqualTo(expected);
    }

    @Test
    void nearlyAllShuffledRowsFindAPartner() {
        AtomicInteger calls = new AtomicInteger();
        RowPairer pairer = new RowPairer(Integer.MAX_VALUE, (_, _, _, _, _) -> calls.incrementAndGet());
        List<Integer> rows = shuffled(128, new Random(5));

        IntStream.range(0, 128).forEach(i -> pairer.add(0, rows.get(i) * 8192L, i * 8192L, 8192));
        pairer.flush();

        assertThat(calls.get()).isBetween(64, 70);
    }

    private static List<Integer> shuffled(int count, Random random) {
        List<Integer> rows = new ArrayList<>(IntStream.range(0, count).boxed().toList());
        Collections.shuffle(rows, random);
        return rows;
    }
}
