package io.kvferry.memory;

import static io.kvferry.memory.Cuda.check;

import java.lang.foreign.MemorySegment;

/**
 * Copies between VRAM and pinned host memory on the GPU's copy engines. A gather kernel would be faster for narrow
 * rows, but it would take turns with the engine's own kernels.
 */
final class CudaCopier implements Copier {
    private static final int HOST_REGISTER_PORTABLE = 1;
    private static final int ERROR_ALREADY_REGISTERED = 712;

    private final CudaDevice device;
    private final MemorySegment staging;
    private final CudaStream stream;
    private final RowPairer smallRows;
    private final Segment scratch;
    private final RowSieve narrowRows;
    /** False where another GPU's copier pinned the staging area first, which serves all GPUs. */
    private final boolean ownsPinning;

    CudaCopier(CudaDevice device, MemorySegment staging) {
        this.device = device;
        this.staging = staging;
        device.makeCurrent();
        // The driver pins these pages itself, outside RLIMIT_MEMLOCK.
        int pinned = Cuda.cuMemHostRegister_v2(staging.address(), staging.byteSize(), HOST_REGISTER_PORTABLE);
        ownsPinning = pinned != ERROR_ALREADY_REGISTERED;
        if (ownsPinning) {
            check("cuMemHostRegister", pinned);
        }
        stream = new CudaStream();
        scratch = pinnedScratch();
        narrowRows = new RowSieve(scratch.bytes(), staging);
        smallRows = new RowPairer(
                device.maxPitchBytes(),
                (vram, vramPitch, host, hostPitch, width) ->
                        copy2d(Direction.SCATTER, vram, vramPitch, host, hostPitch, width, 2));
    }

    private static Segment pinnedScratch() {
        Segment memory = Host.MEMORY.allocateFromHeadroom(RowSieve.SCRATCH_BYTES);
        long address = memory.bytes().address();
        int pinned = Cuda.cuMemHostRegister_v2(address, memory.sizeBytes(), HOST_REGISTER_PORTABLE);
        if (pinned != Cuda.SUCCESS) {
            memory.close();
        }
        check("cuMemHostRegister", pinned);
        memory.beforeClosing(() -> check("cuMemHostUnregister", Cuda.cuMemHostUnregister(address)));
        return memory;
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
        long stretchBytes = Copier.reachBytes(segmentPitchBytes, widthBytes, rows);
        if (direction == Direction.GATHER && rows > 1 && stretchBytes <= RowSieve.MAX_STRETCH_BYTES) {
            if (!narrowRows.hasRoom()) {
                finish();
            }
            long landing = narrowRows.add(segmentPitchBytes, stagingOffsetBytes, stagingPitchBytes, widthBytes, rows);
            stream.copy(vram, landing, stretchBytes);
            return;
        }
        if (rows > 1 && segmentPitchBytes <= device.maxPitchBytes()) {
            copy2d(direction, vram, segmentPitchBytes, host, stagingPitchBytes, widthBytes, rows);
            return;
        }
        for (long row = 0; row < rows; row++, vram += segmentPitchBytes, host += stagingPitchBytes) {
            if (direction == Direction.GATHER) {
                stream.copy(vram, host, widthBytes);
            } else if (RowPairer.takes(widthBytes)) {
                smallRows.add(segment.bytes().address(), vram, host, widthBytes);
            } else {
                stream.copy(host, vram, widthBytes);
            }
        }
    }

    private void copy2d(
            Direction direction,
            long vram,
            long vramPitchBytes,
            long host,
            long hostPitchBytes,
            long widthBytes,
            long rows) {
        if (direction == Direction.GATHER) {
            stream.copy2d(
                    Cuda.MEMORY_DEVICE, vram, vramPitchBytes, Cuda.MEMORY_HOST, host, hostPitchBytes, widthBytes, rows);
        } else {
            stream.copy2d(
                    Cuda.MEMORY_HOST, host, hostPitchBytes, Cuda.MEMORY_DEVICE, vram, vramPitchBytes, widthBytes, rows);
        }
    }

    @Override
    public void complete(Runnable copies) {
        device.makeCurrent();
        try {
            copies.run();
            finish();
        } catch (RuntimeException | Error e) {
            // What a failed transfer left behind must not land with the next one.
            smallRows.discard();
            narrowRows.discard();
            stream.abandon();
            throw e;
        }
    }

    private void finish() {
        smallRows.flush();
        stream.finish();
        narrowRows.sift();
    }

    @Override
    public void close() {
        device.makeCurrent();
        stream.close();
        scratch.close();
        if (ownsPinning) {
            check("cuMemHostUnregister", Cuda.cuMemHostUnregister(staging.address()));
        }
    }
}
