package io.kvferry.memory;

import static io.kvferry.memory.Cuda.check;
import static io.kvferry.memory.Cuda.query;

import java.lang.foreign.Arena;
import java.lang.foreign.ValueLayout;

/** An engine's VMM memory, as {@code expandable_segments} makes it, mapped here one physical chunk after another. */
public final class ChunkedRange {
    private static final int HANDLE_POSIX_FD = 1;
    private static final int LOCATION_DEVICE = 1;
    private static final int ACCESS_READ_WRITE = 3;

    private final CudaDevice device;
    private final Segment segment;
    private long mappedBytes;

    ChunkedRange(CudaDevice device, long sizeBytes) {
        this.device = device;
        device.makeCurrent();
        long address = query("cuMemAddressReserve", out -> Cuda.cuMemAddressReserve(out, sizeBytes, 0, 0, 0));
        segment = device.segmentAt(address, sizeBytes, () -> {
            if (mappedBytes > 0) {
                check("cuMemUnmap", Cuda.cuMemUnmap(address, mappedBytes));
            }
            check("cuMemAddressFree", Cuda.cuMemAddressFree(address, sizeBytes));
        });
    }

    /** Closing the segment lets go of the chunks that were mapped so far. */
    public Segment segment() {
        return segment;
    }

    public long unmappedBytes() {
        return segment.sizeBytes() - mappedBytes;
    }

    /** Maps the next chunk. The caller keeps the descriptor. */
    public void append(int fd, long sizeBytes) {
        if (sizeBytes <= 0 || sizeBytes > unmappedBytes()) {
            throw new MemoryException(
                    MemoryException.Kind.FAILED,
                    "a chunk of %s bytes does not fit the %s that are left".formatted(sizeBytes, unmappedBytes()));
        }
        device.makeCurrent();
        long address = segment.bytes().address() + mappedBytes;
        long handle = query(
                "cuMemImportFromShareableHandle", out -> Cuda.cuMemImportFromShareableHandle(out, fd, HANDLE_POSIX_FD));
        try (Arena arena = Arena.ofConfined()) {
            check("cuMemMap", Cuda.cuMemMap(address, sizeBytes, 0, handle, 0));
            mappedBytes += sizeBytes;
            long access = arena.allocateFrom(ValueLayout.JAVA_INT, LOCATION_DEVICE, device.ordinal(), ACCESS_READ_WRITE)
                    .address();
            check("cuMemSetAccess", Cuda.cuMemSetAccess(address, sizeBytes, access, 1));
        } finally {
            // The mapping keeps the chunk alive.
            check("cuMemRelease", Cuda.cuMemRelease(handle));
        }
    }
}
