package io.kvferry.api;

import static org.assertj.core.api.Assertions.assertThat;

import io.kvferry.layout.Scenario;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.ShrinkingMode;

/** Whole transfers against the oracle. The same cases run on each provider and in each kind of memory. */
abstract class AnyLayouts {
    abstract TestNode prefill();

    abstract TestNode decode();

    abstract String pathOfLargeCells();

    @Property(tries = 80, seed = "5", shrinking = ShrinkingMode.OFF)
    void smallCellsGiveWhatTheOracleGives(@ForAll long seed) {
        Rehearsal.play(prefill(), decode(), new Scenario(seed, 1));
    }

    @Property(tries = 40, seed = "6", shrinking = ShrinkingMode.OFF)
    void largeCellsGiveWhatTheOracleGives(@ForAll long seed) {
        assertThat(Rehearsal.play(prefill(), decode(), new Scenario(seed, 4096)))
                .isEqualTo(pathOfLargeCells());
    }
}
