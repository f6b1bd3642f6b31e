package io.kvferry.path;

import io.kvferry.fabric.Domain;
import io.kvferry.memory.Staging;
import io.kvferry.registration.Registrar;
import java.util.List;
import java.util.stream.IntStream;

/** Slots in one staging area, which a NIC and every device can reach. Their tags follow on from the first. */
record SlotBank(Staging staging, List<Slot> slots) implements AutoCloseable {
    static final int SLOTS = 8;

    static SlotBank open(Domain domain, Registrar registrar, int firstTag) {
        Staging staging = new Staging((long) SLOTS * Slot.SIZE_BYTES);
        try {
            long descriptor = registrar.registerSlots(domain, staging.segment());
            List<Slot> slots = IntStream.range(0, SLOTS)
                    .mapToObj(index -> Slot.at(firstTag + index, index, staging.bytes(), descriptor))
                    .toList();
            return new SlotBank(staging, slots);
        } catch (RuntimeException e) {
            staging.close();
            throw e;
        }
    }

    @Override
    public void close() {
        staging.close();
    }
}
