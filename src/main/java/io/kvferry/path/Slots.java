package io.kvferry.path;

/**
 * How large the packed path's chunks may be.
 *
 * @param hostChunkBytes of host memory, whose chunks should stay in a core's cache
 * @param sizeBytes of a slot, which VRAM's chunks fill, since each costs a wait for the GPU
 */
public record Slots(int hostChunkBytes, int sizeBytes) {
    public static final Slots SMALL = new Slots(1 << 20, 1 << 20);

    private static final int LARGEST_BYTES = 4 << 20;

    /** While lanes are being replaced, there are twice as many slots. */
    private static final int MEMORY_OVER_SLOTS = 16;

    /** The largest for which so many lanes have room in a container of this size. */
    public static Slots forVram(int lanes, long memoryBytes) {
        long roomBytes = memoryBytes / MEMORY_OVER_SLOTS / (2L * SlotBank.SLOTS * lanes);
        return new Slots(
                SMALL.hostChunkBytes, Math.clamp(Long.highestOneBit(roomBytes), SMALL.sizeBytes, LARGEST_BYTES));
    }
}
