package io.kvferry.memory;

import static io.kvferry.memory.Hip.check;
import static io.kvferry.memory.Hip.query;
import static io.kvferry.memory.MemoryException.Kind.FAILED;
import static io.kvferry.memory.MemoryException.Kind.UNAVAILABLE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.IntStream;

/** One AMD GPU. HIP has no contexts to speak of: a thread selects a device instead. */
public final class RocmDevice extends Gpu {
    // hipPointerAttribute_t is the same from ROCm 5 to 7.
    private static final int ATTRIBUTES_BYTES = 32;
    private static final int TYPE = 0;
    private static final int DEVICE = 4;
    private static final int IS_MANAGED = 24;

    private static final Map<Integer, RocmDevice> known = new ConcurrentHashMap<>();

    private RocmDevice(int ordinal) {
        super(ordinal);
    }

    static List<RocmDevice> all() {
        Hip.load();
        return IntStream.range(0, (int) query("hipGetDeviceCount", Hip::hipGetDeviceCount))
                .mapToObj(ordinal -> known.computeIfAbsent(ordinal, RocmDevice::new))
                .toList();
    }

    /** Ordinals differ between containers, and not every AMD GPU has a UUID. */
    public static RocmDevice at(String pciAddress) {
        List<String> visible = all().stream().map(RocmDevice::pciAddress).toList();
        if (!visible.contains(pciAddress)) {
            throw new MemoryException(
                    UNAVAILABLE, "the engine's GPU %s is not among this sidecar's, %s".formatted(pciAddress, visible));
        }
        return all().get(visible.indexOf(pciAddress));
    }

    @Override
    public String pciAddress() {
        return Out.pciAddress(out -> check("hipDeviceGetPCIBusId", Hip.hipDeviceGetPCIBusId(out, 32, ordinal())));
    }

    @Override
    public Segment allocate(long sizeBytes) {
        try (Scope _ = enter()) {
            long wholeBytes = exportable(sizeBytes);
            long address = query("hipMalloc of %s bytes".formatted(sizeBytes), out -> Hip.hipMalloc(out, wholeBytes));
            Segment segment =
                    segmentAt(Segment.Kind.PLAIN, address, wholeBytes, () -> check("hipFree", Hip.hipFree(address)));
            return unlessFailing(segment, () -> {
                check("hipMemset", Hip.hipMemset(address, 0, wholeBytes));
                check("hipStreamSynchronize", Hip.hipStreamSynchronize(0));
            });
        }
    }

    /** Maps another process's allocation, which HIP may round up or have cut from a larger one. */
    public Segment open(byte[] ipcHandle, long sizeBytes) {
        try (Scope _ = enter()) {
            long address = query("hipIpcOpenMemHandle", out -> Hip.hipIpcOpenMemHandle(out, ipcHandle));
            Runnable release = () -> check("hipIpcCloseMemHandle", Hip.hipIpcCloseMemHandle(address));
            return unlessFailing(segmentAt(Segment.Kind.IPC, address, Math.max(0, sizeBytes), release), () -> {
                MemorySegment range = Out.struct(
                        16, out -> check("hipMemGetAddressRange", Hip.hipMemGetAddressRange(out, out + 8, address)));
                long mappedBytes = range.get(JAVA_LONG, 0) + range.get(JAVA_LONG, 8) - address;
                if (sizeBytes <= 0 || sizeBytes > mappedBytes) {
                    throw new MemoryException(
                            FAILED, "the IPC handle maps %s bytes, not %s".formatted(mappedBytes, sizeBytes));
                }
            });
        }
    }

    @Override
    public Copier openCopier(MemorySegment staging) {
        return new RocmCopier(this, staging);
    }

    @Override
    public Scope enter() {
        int before = (int) query("hipGetDevice", Hip::hipGetDevice);
        check("hipSetDevice", Hip.hipSetDevice(ordinal()));
        return () -> check("hipSetDevice", Hip.hipSetDevice(before));
    }

    @Override
    public Optional<Scope> enterOwnerOf(long address) {
        MemorySegment attributes = Out.struct(ATTRIBUTES_BYTES, out -> {
            int result = Hip.hipPointerGetAttributes(out, address);
            // ROCm 5 says this of memory that it does not know, and 0 is host memory or unknown in both versions.
            check("hipPointerGetAttributes", result == Hip.ERROR_INVALID_VALUE ? Hip.SUCCESS : result);
        });
        requireOwnVram(address, residenceOf(attributes), attributes.get(JAVA_INT, DEVICE));
        return Optional.of(enter());
    }

    /** ROCm 6 renumbered hipMemoryType: 1 is VRAM before it, and host memory since. */
    private static Residence residenceOf(MemorySegment attributes) {
        boolean isOld = Hip.majorVersion() < 6;
        int type = attributes.get(JAVA_INT, TYPE);
        if (attributes.get(JAVA_INT, IS_MANAGED) != 0 || type == (isOld ? 4 : 3)) {
            return Residence.MANAGED;
        }
        return type == (isOld ? 1 : 2) ? Residence.DEVICE : Residence.HOST;
    }

    /** The dmabuf can be of a larger block, in which the allocation starts at an offset. */
    @Override
    Dmabuf export(long address, long sizeBytes) {
        MemorySegment answer = Out.struct(16, out -> {
            int status = Hip.exportDmabuf(address, sizeBytes, out, out + 8);
            if (status != 0) {
                throw new MemoryException(FAILED, "hsa_amd_portable_export_dmabuf failed with 0x%x".formatted(status));
            }
        });
        return Dmabuf.taking(answer.get(JAVA_INT, 0), answer.get(JAVA_LONG, 8), sizeBytes);
    }

    private Segment segmentAt(Segment.Kind kind, long address, long sizeBytes, Runnable release) {
        return new Segment(this, kind, address, sizeBytes, () -> {
            try (Scope _ = enter()) {
                release.run();
            }
        });
    }

    @Override
    public String toString() {
        return "rocm:" + ordinal();
    }
}
