package io.kvferry.memory;

import static io.kvferry.memory.Cuda.check;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/**
 * Collects the copies that no 2D copy can join, as when each layer is an allocation of its own, and hands them to the
 * driver in one call. A call for each would serialise all lanes on the driver's lock.
 */
final class CudaBatch {
    private static final int CAPACITY = 1024;
    private static final int FIRST_DRIVER_WITH_BATCHES = 12_080;
    private static final int ORDER_STREAM = 1;
    private static final int PREFER_COPY_ENGINES = 1;

    private final Arena arena = Arena.ofAuto();
    private final MemorySegment destinations = arena.allocate(JAVA_LONG, CAPACITY);
    private final MemorySegment sources = arena.allocate(JAVA_LONG, CAPACITY);
    private final MemorySegment sizes = arena.allocate(JAVA_LONG, CAPACITY);
    /** CUmemcpyAttributes: the access order, two location hints, and flags. */
    private final MemorySegment attributes =
            arena.allocateFrom(JAVA_INT, ORDER_STREAM, 0, 0, 0, 0, PREFER_COPY_ENGINES);

    private final MemorySegment attributesFrom = arena.allocateFrom(JAVA_LONG, 0);
    private final MemorySegment failedIndex = arena.allocate(JAVA_LONG);
    private final boolean driverHasBatches =
            Cuda.query("cuDriverGetVersion", Cuda::cuDriverGetVersion) >= FIRST_DRIVER_WITH_BATCHES;
    private final long stream;
    private int count;

    CudaBatch(long stream) {
        this.stream = stream;
    }

    void add(long destination, long source, long sizeBytes) {
        if (!driverHasBatches) {
            check("cuMemcpyAsync", Cuda.cuMemcpyAsync(destination, source, sizeBytes, stream));
            return;
        }
        destinations.setAtIndex(JAVA_LONG, count, destination);
        sources.setAtIndex(JAVA_LONG, count, source);
        sizes.setAtIndex(JAVA_LONG, count, sizeBytes);
        if (++count == CAPACITY) {
            submit();
        }
    }

    void submit() {
        if (count > 0) {
            int copies = count;
            count = 0;
            check(
                    "cuMemcpyBatchAsync",
                    NewerDriver.cuMemcpyBatchAsync(
                            destinations.address(),
                            sources.address(),
                            sizes.address(),
                            copies,
                            attributes.address(),
                            attributesFrom.address(),
                            1,
                            failedIndex.address(),
                            stream));
        }
    }

    void discard() {
        count = 0;
    }

    private static final class NewerDriver {
        static {
            Native.register(NativeLibrary.getInstance(Cuda.LIBRARY));
        }

        static native int cuMemcpyBatchAsync(
                long destinations,
                long sources,
                long sizes,
                long count,
                long attributes,
                long attributesFrom,
                long attributeCount,
                long failedIndexOut,
                long stream);
    }
}
