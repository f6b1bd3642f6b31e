package io.kvferry.memory;

import static io.kvferry.memory.Hip.check;

import java.lang.foreign.MemorySegment;

/** Copies between an AMD GPU and pinned host memory, with one 2D copy for each run. */
final class RocmCopier implements Copier {
    private static final int STREAM_NON_BLOCKING = 1;
    private static final int HOST_REGISTER_PORTABLE = 1;
    private static final int ERROR_ALREADY_REGISTERED = 712;
    private static final int HOST_TO_DEVICE = 1;
    private static final int DEVICE_TO_HOST = 2;

    private final RocmDevice device;
    private final MemorySegment staging;
    private final long stream;
    /** False where another GPU's copier pinned the staging area first, which serves all GPUs. */
    private final boolean ownsPinning;

    RocmCopier(RocmDevice device, MemorySegment staging) {
        this.device = device;
        this.staging = staging;
        try (Gpu.Scope _ = device.enter()) {
            int pinned = Hip.hipHostRegister(staging.address(), staging.byteSize(), HOST_REGISTER_PORTABLE);
            ownsPinning = pinned != ERROR_ALREADY_REGISTERED;
            check("hipHostRegister", ownsPinning ? pinned : Hip.SUCCESS);
            stream = Hip.query("hipStreamCreate", out -> Hip.hipStreamCreateWithFlags(out, STREAM_NON_BLOCKING));
        }
    }

    @Override
    public boolean hasCostlyCalls() {
        return true;
    }

    @Override
    public void copy(
            Direction direction,
            Segment segment,
            long segmentOffsetBytes,
            long segmentPitchBytes,
            long stagingOffsetBytes,
            long stagingPitchBytes,
            long widthBytes,
            long rows) {
        long vram = Copier.addressOf(segment.bytes(), segmentOffsetBytes, segmentPitchBytes, widthBytes, rows);
        long host = Copier.addressOf(staging, stagingOffsetBytes, stagingPitchBytes, widthBytes, rows);
        // HIP refuses a pitch below the width, even for one row.
        long vramPitch = Math.max(segmentPitchBytes, widthBytes);
        long hostPitch = Math.max(stagingPitchBytes, widthBytes);
        check(
                "hipMemcpy2DAsync",
                direction == Direction.GATHER
                        ? Hip.hipMemcpy2DAsync(
                                host, hostPitch, vram, vramPitch, widthBytes, rows, DEVICE_TO_HOST, stream)
                        : Hip.hipMemcpy2DAsync(
                                vram, vramPitch, host, hostPitch, widthBytes, rows, HOST_TO_DEVICE, stream));
    }

    @Override
    public void complete(Runnable copies) {
        try (Gpu.Scope _ = device.enter()) {
            try {
                copies.run();
            } finally {
                check("hipStreamSynchronize", Hip.hipStreamSynchronize(stream));
            }
        }
    }

    @Override
    public void close() {
        try (Gpu.Scope _ = device.enter()) {
            check("hipStreamDestroy", Hip.hipStreamDestroy(stream));
            if (ownsPinning) {
                check("hipHostUnregister", Hip.hipHostUnregister(staging.address()));
            }
        }
    }
}
