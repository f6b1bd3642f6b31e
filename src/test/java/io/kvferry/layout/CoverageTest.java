package io.kvferry.layout;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.stream.IntStream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.IntRange;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class CoverageTest {
    @Property(tries = 300, seed = "4")
    void replicasServeEquallyAndEachReaderUsesFewOfThem(
            @ForAll @IntRange(min = 1, max = 16) int replicas,
            @ForAll @IntRange(min = 1, max = 16) int readers,
            @ForAll @IntRange(min = 1, max = 94) int layers) {
        Shard latent = Shard.of(0, layers, 0, 1);
        long[] served = new long[replicas];

        for (int reader = 0; reader < readers; reader++) {
            List<List<Shard>> shares = Coverage.divide(latent, Collections.nCopies(replicas, latent), reader, readers);
            assertThat(shares.stream().flatMap(List::stream).flatMap(shard -> shard.layerIds().stream()))
                    .containsExactlyElementsOf(latent.layerIds());
            assertThat(shares.stream().filter(share -> !share.isEmpty()).count())
                    .isLessThanOrEqualTo(readers % replicas == 0 ? 1 : Math.ceilDiv(replicas, readers) + 1);
            for (int i = 0; i < replicas; i++) {
                served[i] += shares.get(i).stream().mapToLong(Shard::area).sum();
            }
        }

        assertThat(Arrays.stream(served).max().orElseThrow()
                        - Arrays.stream(served).min().orElseThrow())
                .isLessThanOrEqualTo(1);
    }

    /** Two heads, on four or eight ranks at each end. */
    @ParameterizedTest
    @CsvSource({"4, 4", "8, 4", "4, 8", "8, 2"})
    void readersOfDifferentHeadsStillLoadAllRanksEqually(int prefillRanks, int decodeRanks) {
        List<Shard> sources = IntStream.range(0, prefillRanks)
                .mapToObj(rank -> Shard.of(0, 80, 2 * rank / prefillRanks, 1))
                .toList();
        long[] served = new long[prefillRanks];

        for (int reader = 0; reader < decodeRanks; reader++) {
            Shard target = Shard.of(0, 80, 2 * reader / decodeRanks, 1);
            List<List<Shard>> shares = Coverage.divide(target, sources, reader, decodeRanks);
            Arrays.setAll(
                    served,
                    i -> served[i]
                            + shares.get(i).stream().mapToLong(Shard::area).sum());
        }

        assertThat(served).containsOnly(80L * decodeRanks / prefillRanks);
    }

    @Test
    void replicasOfSomeHeadsDoNotPassForAllOfThem() {
        Shard first = Shard.of(0, 80, 0, 1);
        List<Shard> sources = List.of(first, first, Shard.of(0, 40, 1, 1), new Shard(List.of(41, 42, 79), 1, 1));

        assertThatThrownBy(() -> Coverage.divide(Shard.of(0, 80, 0, 2), sources, 0, 1))
                .hasMessage("no source holds layers 40,43-78, heads 1. This pool holds layers 0-79, heads 0-1, and the"
                        + " sources hold layers 0-79, heads 0; layers 0-39, heads 1; layers 41-42,79, heads 1");
    }
}
