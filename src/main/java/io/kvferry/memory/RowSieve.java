package io.kvferry.memory;

import java.lang.foreign.MemorySegment;

/**
 * Picks a few narrow rows out of a short stretch of VRAM on the CPU, as for some heads of a token-major page. The whole
 * stretch can then come in a batch, which costs a quarter of what a 2D copy of its own would.
 */
final class RowSieve {
    static final long MAX_STRETCH_BYTES = 64 << 10;
    static final long SCRATCH_BYTES = 2 << 20;

    private static final int MAX_STRETCHES = 512;
    private static final int FIELDS = 5;

    private final MemorySegment scratch;
    private final MemorySegment staging;
    private final long[] waiting = new long[FIELDS * MAX_STRETCHES];
    private int fields;
    private long usedBytes;

    RowSieve(MemorySegment scratch, MemorySegment staging) {
        this.scratch = scratch;
        this.staging = staging;
    }

    boolean hasRoom() {
        return fields < waiting.length && usedBytes + MAX_STRETCH_BYTES <= scratch.byteSize();
    }

    /** Returns the address that the stretch is to be copied to. */
    long add(long pitchBytes, long stagingOffsetBytes, long stagingPitchBytes, long widthBytes, long rows) {
        waiting[fields++] = pitchBytes;
        waiting[fields++] = stagingOffsetBytes;
        waiting[fields++] = stagingPitchBytes;
        waiting[fields++] = widthBytes;
        waiting[fields++] = rows;
        long address = scratch.address() + usedBytes;
        usedBytes += Copier.reachBytes(pitchBytes, widthBytes, rows);
        return address;
    }

    /** All stretches have arrived. */
    void sift() {
        long startBytes = 0;
        for (int at = 0; at < fields; at += FIELDS) {
            long pitchBytes = waiting[at];
            long widthBytes = waiting[at + 3];
            long rows = waiting[at + 4];
            HostCopier.copyRows(
                    scratch, startBytes, pitchBytes, staging, waiting[at + 1], waiting[at + 2], widthBytes, rows);
            startBytes += Copier.reachBytes(pitchBytes, widthBytes, rows);
        }
        discard();
    }

    void discard() {
        fields = 0;
        usedBytes = 0;
    }
}
