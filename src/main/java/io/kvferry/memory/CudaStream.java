package io.kvferry.memory;

import static io.kvferry.memory.Cuda.check;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/** One thread's queue of copies on a GPU. The thread has made that GPU's context current. */
final class CudaStream {
    private static final int NON_BLOCKING = 1;

    // CUDA_MEMCPY2D is two ends of the same shape, then the width and the height.
    private static final int SOURCE = 0;
    private static final int DESTINATION = 56;
    private static final int END_MEMORY_TYPE = 16;
    private static final int END_HOST = 24;
    private static final int END_DEVICE = 32;
    private static final int END_PITCH = 48;
    private static final int WIDTH = 112;
    private static final int HEIGHT = 120;

    private final MemorySegment parameters = Arena.ofAuto().allocate(128, Long.BYTES);
    private final long handle = Cuda.query("cuStreamCreate", out -> Cuda.cuStreamCreate(out, NON_BLOCKING));
    private final CudaBatch batch = new CudaBatch(handle);

    /** It may wait for {@link #finish}. */
    void copy(long from, long to, long sizeBytes) {
        batch.add(to, from, sizeBytes);
    }

    /** Each end's type is {@link Cuda#MEMORY_HOST} or {@link Cuda#MEMORY_DEVICE}. */
    void copy2d(
            int fromType,
            long from,
            long fromPitchBytes,
            int toType,
            long to,
            long toPitchBytes,
            long widthBytes,
            long rows) {
        describeEnd(SOURCE, fromType, from, fromPitchBytes);
        describeEnd(DESTINATION, toType, to, toPitchBytes);
        parameters.set(JAVA_LONG, WIDTH, widthBytes);
        parameters.set(JAVA_LONG, HEIGHT, rows);
        check("cuMemcpy2DAsync", Cuda.cuMemcpy2DAsync_v2(parameters.address(), handle));
    }

    private void describeEnd(int end, int memoryType, long address, long pitchBytes) {
        parameters.set(JAVA_INT, end + END_MEMORY_TYPE, memoryType);
        parameters.set(JAVA_LONG, end + (memoryType == Cuda.MEMORY_HOST ? END_HOST : END_DEVICE), address);
        parameters.set(JAVA_LONG, end + END_PITCH, pitchBytes);
    }

    void finish() {
        batch.submit();
        check("cuStreamSynchronize", Cuda.cuStreamSynchronize(handle));
    }

    /** Drops what has not started, so that it cannot land with a later transfer, and waits for the rest. */
    void abandon() {
        batch.discard();
        finish();
    }

    void close() {
        check("cuStreamDestroy", Cuda.cuStreamDestroy_v2(handle));
    }
}
