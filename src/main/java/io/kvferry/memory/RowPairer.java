package io.kvferry.memory;

/**
 * Turns small one-row copies to a GPU into copies of two rows. The driver runs a one-row copy under 32 KiB on the
 * compute units, where it costs a busy engine 10 to 60% of its speed; two rows stay on the copy engines.
 *
 * <p>Any two rows of one allocation are evenly spaced, as long as both addresses rise, so most rows find a partner and
 * the calls halve too. A row that finds none is folded in half.
 */
final class RowPairer {
    static final long SMALL_BYTES = 32 << 10;

    interface TwoRows {
        void copy(long vram, long vramPitchBytes, long host, long hostPitchBytes, long widthBytes);
    }

    private final long maxPitchBytes;
    private final TwoRows copier;
    // A stack of rows that wait for a partner. Their VRAM addresses fall, so the top has the best chance.
    private final long[] waitingVram = new long[64];
    private final long[] waitingHost = new long[waitingVram.length];
    private int waiting;
    private long allocation;
    private long widthBytes;

    RowPairer(long maxPitchBytes, TwoRows copier) {
        this.maxPitchBytes = maxPitchBytes;
        this.copier = copier;
    }

    static boolean takes(long rowBytes) {
        return rowBytes > 1 && rowBytes < SMALL_BYTES;
    }

    /**
     * The row is one that it {@linkplain #takes takes}. A 2D copy cannot leave its allocation, which any number may
     * stand for.
     */
    void add(long rowAllocation, long vram, long host, long rowBytes) {
        if (rowAllocation != allocation || rowBytes != widthBytes || waiting == waitingVram.length) {
            flush();
            allocation = rowAllocation;
            widthBytes = rowBytes;
        }
        int top = waiting - 1;
        if (top >= 0 && isPitch(vram - waitingVram[top]) && isPitch(host - waitingHost[top])) {
            waiting--;
            copier.copy(waitingVram[top], vram - waitingVram[top], waitingHost[top], host - waitingHost[top], rowBytes);
        } else {
            waitingVram[waiting] = vram;
            waitingHost[waiting++] = host;
        }
    }

    private boolean isPitch(long distanceBytes) {
        return widthBytes <= distanceBytes && distanceBytes <= maxPitchBytes;
    }

    void flush() {
        long halfBytes = widthBytes / 2;
        while (waiting > 0) {
            waiting--;
            copier.copy(waitingVram[waiting], halfBytes, waitingHost[waiting], halfBytes, halfBytes);
            if (widthBytes % 2 == 1) {
                long lastTwo = widthBytes - 2;
                copier.copy(waitingVram[waiting] + lastTwo, 1, waitingHost[waiting] + lastTwo, 1, 1);
            }
        }
    }

    void discard() {
        waiting = 0;
    }
}
