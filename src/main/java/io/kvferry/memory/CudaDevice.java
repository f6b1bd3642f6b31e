package io.kvferry.memory;

import static io.kvferry.memory.Cuda.check;
import static io.kvferry.memory.Cuda.query;
import static io.kvferry.memory.MemoryException.Kind.FAILED;
import static io.kvferry.memory.MemoryException.Kind.UNAVAILABLE;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.IntStream;

/** One NVIDIA GPU. Its context takes about half a GiB of VRAM, so it is made only for a GPU that has a pool. */
public final class CudaDevice implements Device {
    private static final int ATTRIBUTE_MAX_PITCH = 11;
    private static final Map<Integer, CudaDevice> opened = new ConcurrentHashMap<>();

    private final int ordinal;
    private final long context;
    private final long maxPitchBytes;

    private CudaDevice(int ordinal) {
        this.ordinal = ordinal;
        int handle = handleOf(ordinal);
        context = query("cuDevicePrimaryCtxRetain", out -> Cuda.cuDevicePrimaryCtxRetain(out, handle));
        maxPitchBytes =
                query("cuDeviceGetAttribute", out -> Cuda.cuDeviceGetAttribute(out, ATTRIBUTE_MAX_PITCH, handle));
    }

    /** The GPUs that this process can see, by ordinal. */
    public static List<UUID> visible() {
        Cuda.load();
        return IntStream.range(0, (int) query("cuDeviceGetCount", Cuda::cuDeviceGetCount))
                .mapToObj(CudaDevice::uuidOf)
                .toList();
    }

    /** Ordinals differ between containers, so an engine names its GPU by UUID. */
    public static CudaDevice withUuid(UUID uuid) {
        List<UUID> visible = visible();
        if (!visible.contains(uuid)) {
            throw new MemoryException(
                    UNAVAILABLE, "the engine's GPU %s is not among this sidecar's, %s".formatted(uuid, visible));
        }
        return withOrdinal(visible.indexOf(uuid));
    }

    static CudaDevice withOrdinal(int ordinal) {
        int count = visible().size();
        if (ordinal >= count) {
            throw new MemoryException(
                    UNAVAILABLE, "there is no cuda:%s: this node sees %s GPUs".formatted(ordinal, count));
        }
        return opened.computeIfAbsent(ordinal, CudaDevice::new);
    }

    @Override
    public Segment allocate(long sizeBytes) {
        makeCurrent();
        long address = query("cuMemAlloc of %s bytes".formatted(sizeBytes), out -> Cuda.cuMemAlloc_v2(out, sizeBytes));
        Segment segment = segmentAt(address, sizeBytes, () -> check("cuMemFree", Cuda.cuMemFree_v2(address)));
        try {
            check("cuMemsetD8", Cuda.cuMemsetD8_v2(address, (byte) 0, sizeBytes));
            check("cuStreamSynchronize", Cuda.cuStreamSynchronize(0));
        } catch (MemoryException e) {
            segment.close();
            throw e;
        }
        return segment;
    }

    /** Maps the whole of another process's ordinary allocation. */
    public Segment open(byte[] ipcHandle) {
        if (ipcHandle.length != Cuda.IPC_HANDLE_BYTES) {
            throw new MemoryException(FAILED, "a CUDA IPC handle has 64 bytes, not " + ipcHandle.length);
        }
        makeCurrent();
        long address = query("cuIpcOpenMemHandle", out -> Cuda.cuIpcOpenMemHandle(out, ipcHandle));
        long sizeBytes = query("cuMemGetAddressRange", out -> Cuda.cuMemGetAddressRange_v2(0, out, address));
        return segmentAt(address, sizeBytes, () -> check("cuIpcCloseMemHandle", Cuda.cuIpcCloseMemHandle(address)));
    }

    /** Sets addresses aside for another process's VMM chunks. */
    public ChunkedRange reserve(long sizeBytes) {
        return new ChunkedRange(this, sizeBytes);
    }

    @Override
    public Copier openCopier(MemorySegment staging) {
        return new CudaCopier(this, staging);
    }

    /** Every thread here is ours, so no earlier context needs restoring. */
    void makeCurrent() {
        check("cuCtxSetCurrent", Cuda.cuCtxSetCurrent(context));
    }

    int ordinal() {
        return ordinal;
    }

    long maxPitchBytes() {
        return maxPitchBytes;
    }

    Segment segmentAt(long address, long sizeBytes, Runnable release) {
        return Segment.at(this, address, sizeBytes, () -> {
            makeCurrent();
            release.run();
        });
    }

    private static int handleOf(int ordinal) {
        return (int) query("cuDeviceGet", out -> Cuda.cuDeviceGet(out, ordinal));
    }

    private static UUID uuidOf(int ordinal) {
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment uuid = arena.allocate(16);
            check("cuDeviceGetUuid", Cuda.cuDeviceGetUuid_v2(uuid.address(), handleOf(ordinal)));
            ByteBuffer bytes = ByteBuffer.wrap(uuid.toArray(ValueLayout.JAVA_BYTE));
            return new UUID(bytes.getLong(), bytes.getLong());
        }
    }

    @Override
    public String toString() {
        return "cuda:" + ordinal;
    }
}
