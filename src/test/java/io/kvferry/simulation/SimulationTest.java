package io.kvferry.simulation;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;

/** {@code make simulate} runs other seeds, or more. */
@ExtendWith(Quiet.class)
class SimulationTest {
    private static final long FIRST = Long.getLong("simulation.first", 0);
    private static final long SEEDS = Long.getLong("simulation.seeds", 2000);

    @Test
    @Timeout(value = 1, unit = TimeUnit.DAYS)
    void thePromisesHoldThroughEveryStorm() {
        Map<String, Long> tally = new TreeMap<>();
        for (long seed = FIRST; seed < FIRST + SEEDS; seed++) {
            Storm.run(seed).tally().forEach((outcome, count) -> tally.merge(outcome, count, Long::sum));
        }

        System.out.printf("Seeds %s to %s passed: %s%n", FIRST, FIRST + SEEDS - 1, tally);
        assertThat(tally).isNotEmpty();
    }

    @Test
    void stormsMeetEveryWayToEnd() {
        assertThat(LongStream.range(0, 500)
                        .mapToObj(Storm::run)
                        .flatMap(outcome -> outcome.tally().keySet().stream())
                        .distinct())
                .contains(
                        "done direct",
                        "done packed",
                        "done mapped",
                        "released",
                        "expired",
                        "cancelled",
                        "timeout",
                        "offer_cancelled",
                        "offer_expired",
                        "peer_lost",
                        "peer_unreachable",
                        "peer_restarted",
                        "pool_closed",
                        "checksum_mismatch",
                        "draining",
                        "refused overloaded");
    }

    @Test
    void aSeedReplaysItsRun() {
        List<Storm.Outcome> outcomes =
                LongStream.range(0, 100).mapToObj(Storm::run).toList();

        assertThat(LongStream.range(0, 100).mapToObj(Storm::run))
                .containsExactlyElementsOf(outcomes)
                .doesNotHaveDuplicates();
    }
}
