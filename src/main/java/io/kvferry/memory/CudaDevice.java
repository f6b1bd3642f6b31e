package io.kvferry.memory;

import static io.kvferry.memory.Cuda.check;
import static io.kvferry.memory.Cuda.query;
import static io.kvferry.memory.MemoryException.Kind.UNAVAILABLE;

import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.IntStream;

/** One NVIDIA GPU. Its context takes about half a GiB of VRAM, so it is made only when its memory is first used. */
public final class CudaDevice extends Gpu {
    private static final int ATTRIBUTE_MAX_PITCH = 11;
    private static final int POINTER_CONTEXT = 1;
    private static final int POINTER_MEMORY_TYPE = 2;
    private static final int POINTER_IS_MANAGED = 8;
    private static final int POINTER_DEVICE_ORDINAL = 9;
    private static final int HANDLE_DMABUF = 1;
    private static final int MAPPING_PCIE = 1;
    private static final Map<Integer, CudaDevice> known = new ConcurrentHashMap<>();

    private final int handle;
    private final long maxPitchBytes;
    private volatile long primaryContext;

    private CudaDevice(int ordinal) {
        super(ordinal);
        handle = (int) query("cuDeviceGet", out -> Cuda.cuDeviceGet(out, ordinal));
        maxPitchBytes =
                query("cuDeviceGetAttribute", out -> Cuda.cuDeviceGetAttribute(out, ATTRIBUTE_MAX_PITCH, handle));
    }

    static List<CudaDevice> all() {
        Cuda.load();
        return IntStream.range(0, (int) query("cuDeviceGetCount", Cuda::cuDeviceGetCount))
                .mapToObj(ordinal -> known.computeIfAbsent(ordinal, CudaDevice::new))
                .toList();
    }

    /** Ordinals differ between containers, so an engine names its GPU by UUID. */
    public static CudaDevice withUuid(UUID uuid) {
        List<UUID> visible = all().stream().map(CudaDevice::uuid).toList();
        if (!visible.contains(uuid)) {
            throw new MemoryException(
                    UNAVAILABLE, "the engine's GPU %s is not among this sidecar's, %s".formatted(uuid, visible));
        }
        return all().get(visible.indexOf(uuid));
    }

    @Override
    public String pciAddress() {
        return Out.pciAddress(out -> check("cuDeviceGetPCIBusId", Cuda.cuDeviceGetPCIBusId(out, 32, handle)));
    }

    @Override
    public Segment allocate(long sizeBytes) {
        makeCurrent();
        long wholeBytes = exportable(sizeBytes);
        long address = query("cuMemAlloc of %s bytes".formatted(sizeBytes), out -> Cuda.cuMemAlloc_v2(out, wholeBytes));
        Segment segment = segmentAt(
                Segment.Kind.PLAIN, address, wholeBytes, () -> check("cuMemFree", Cuda.cuMemFree_v2(address)));
        return unlessFailing(segment, () -> {
            check("cuMemsetD8", Cuda.cuMemsetD8_v2(address, (byte) 0, wholeBytes));
            check("cuStreamSynchronize", Cuda.cuStreamSynchronize(0));
        });
    }

    /** Maps the whole of another process's ordinary allocation. */
    public Segment open(byte[] ipcHandle) {
        makeCurrent();
        long address = query("cuIpcOpenMemHandle", out -> Cuda.cuIpcOpenMemHandle(out, ipcHandle));
        long sizeBytes = query("cuMemGetAddressRange", out -> Cuda.cuMemGetAddressRange_v2(0, out, address));
        return segmentAt(
                Segment.Kind.IPC,
                address,
                sizeBytes,
                () -> check("cuIpcCloseMemHandle", Cuda.cuIpcCloseMemHandle(address)));
    }

    /** Sets addresses aside for another process's VMM chunks. */
    public ChunkedRange reserve(long reservedBytes) {
        return new ChunkedRange(this, reservedBytes);
    }

    @Override
    public Copier openCopier(MemorySegment staging) {
        return new CudaCopier(this, staging);
    }

    @Override
    public Scope enter() {
        return push(primaryContext());
    }

    @Override
    public Optional<Scope> enterOwnerOf(long address) {
        long[] values = Cuda.pointerAttributes(
                address, POINTER_CONTEXT, POINTER_MEMORY_TYPE, POINTER_IS_MANAGED, POINTER_DEVICE_ORDINAL);
        Residence residence = values[2] != 0
                ? Residence.MANAGED
                : values[1] == Cuda.MEMORY_DEVICE ? Residence.DEVICE : Residence.HOST;
        requireOwnVram(address, residence, (int) values[3]);
        return values[0] == 0 ? Optional.empty() : Optional.of(push(values[0]));
    }

    private static Scope push(long context) {
        check("cuCtxPushCurrent", Cuda.cuCtxPushCurrent_v2(context));
        return () -> query("cuCtxPopCurrent", Cuda::cuCtxPopCurrent_v2);
    }

    /** Where the CPU has a link of its own to the GPU, as on GB200, a NIC needs the PCIe mapping. Others refuse it. */
    @Override
    Dmabuf export(long address, long sizeBytes) {
        long fd = query("cuMemGetHandleForAddressRange", out -> {
            int result = Cuda.cuMemGetHandleForAddressRange(out, address, sizeBytes, HANDLE_DMABUF, MAPPING_PCIE);
            return result == Cuda.SUCCESS
                    ? result
                    : Cuda.cuMemGetHandleForAddressRange(out, address, sizeBytes, HANDLE_DMABUF, 0);
        });
        return Dmabuf.taking((int) fd, 0, sizeBytes);
    }

    /** For work that makes its own context current each time, so that no earlier one needs restoring. */
    void makeCurrent() {
        check("cuCtxSetCurrent", Cuda.cuCtxSetCurrent(primaryContext()));
    }

    private long primaryContext() {
        return primaryContext != 0 ? primaryContext : retainPrimaryContext();
    }

    private synchronized long retainPrimaryContext() {
        if (primaryContext == 0) {
            primaryContext = query("cuDevicePrimaryCtxRetain", out -> Cuda.cuDevicePrimaryCtxRetain(out, handle));
        }
        return primaryContext;
    }

    long maxPitchBytes() {
        return maxPitchBytes;
    }

    Segment segmentAt(Segment.Kind kind, long address, long reservedBytes, Runnable release) {
        return new Segment(this, kind, address, reservedBytes, () -> {
            makeCurrent();
            release.run();
        });
    }

    public UUID uuid() {
        MemorySegment uuid = Out.struct(16, out -> check("cuDeviceGetUuid", Cuda.cuDeviceGetUuid_v2(out, handle)));
        ByteBuffer bytes = ByteBuffer.wrap(uuid.toArray(ValueLayout.JAVA_BYTE));
        return new UUID(bytes.getLong(), bytes.getLong());
    }

    @Override
    public String toString() {
        return "cuda:" + ordinal();
    }
}
