package io.kvferry.path;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class SlotsTest {
    @ParameterizedTest
    @CsvSource({"1, 131072, 4", "3, 4096, 4", "8, 4096, 2", "3, 2048, 2", "3, 1024, 1", "64, 256, 1"})
    void vramGetsTheLargestSlotsThatTheContainerHasRoomFor(int lanes, long memoryMib, int slotMib) {
        assertThat(Slots.forVram(lanes, memoryMib << 20)).isEqualTo(new Slots(1 << 20, slotMib << 20));
    }
}
