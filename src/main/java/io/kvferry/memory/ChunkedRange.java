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

    ChunkedRange(CudaDevice device, long reservedBytes) {
        this.device = device;
        device.makeCurrent();
        long address = query("cuMemAddressReserve", out -> Cuda.cuMemAddressReserve(out, reservedBytes, 0, 0, 0));
        segment = device.segmentAt(Segment.Kind.CHUNKED, address, reservedBytes, () -> {
            if (segment().sizeBytes() > 0) {
                check("cuMemUnmap", Cuda.cuMemUnmap(address, segment().sizeBytes()));
            }
            check("cuMemAddressFree", Cuda.cuMemAddressFree(address, reservedBytes));
        });
    }

    /** Closing the segment lets go of the chunks that were mapped so far. */
    public Segment segment() {
        return segment;
    }

    /** Maps the next chunk, or changes nothing. The caller keeps the descriptor. */
    public void append(int fd, long sizeBytes) {
        long roomBytes = segment.bytes().byteSize() - segment.sizeBytes();
        if (sizeBytes <= 0 || sizeBytes > roomBytes) {
            throw new MemoryException(
                    MemoryException.Kind.FAILED,
                    "a chunk of %s bytes does not fit the %s that are left".formatted(sizeBytes, roomBytes));
        }
        device.makeCurrent();
        long address = segment.bytes().address() + segment.sizeBytes();
        long handle = query(
                "cuMemImportFromShareableHandle", out -> Cuda.cuMemImportFromShareableHandle(out, fd, HANDLE_POSIX_FD));
        try (Arena arena = Arena.ofConfined()) {
            check("cuMemMap", Cuda.cuMemMap(address, sizeBytes, 0, handle, 0));
            long access = arena.allocateFrom(ValueLayout.JAVA_INT, LOCATION_DEVICE, device.ordinal(), ACCESS_READ_WRITE)
                    .address();
            int granted = Cuda.cuMemSetAccess(address, sizeBytes, access, 1);
            if (granted != Cuda.SUCCESS) {
                check("cuMemUnmap", Cuda.cuMemUnmap(address, sizeBytes));
            }
            check("cuMemSetAccess", granted);
            segment.growTo(segment.sizeBytes() + sizeBytes);
        } finally {
            // The mapping keeps the chunk alive.
            check("cuMemRelease", Cuda.cuMemRelease(handle));
        }
    }
}
