package io.kvferry.path;

import io.kvferry.fabric.Domain;
import io.kvferry.memory.Staging;
import java.util.List;
import java.util.stream.IntStream;

/** Slots in one staging area, which a NIC and every device can reach. Their tags follow on from the first. */
record SlotBank(Staging staging, List<Slot> slots) implements AutoCloseable {
    static final int SLOTS = 8;

    static SlotBank open(Domain domain, Means means, int firstTag) {
        long slotBytes = Slot.HEADER_BYTES + (long) means.options().slots().sizeBytes();
        Staging staging = new Staging(SLOTS * slotBytes);
        try {
            long descriptor = means.nics().registerSlots(domain, staging.segment());
            List<Slot> slots = IntStream.range(0, SLOTS)
                    .mapToObj(index -> new Slot(
                            firstTag + index,
                            index * slotBytes,
                            staging.bytes().asSlice(index * slotBytes, slotBytes),
                            descriptor))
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
