package io.kvferry.memory;

import static io.kvferry.memory.MemoryException.Kind.FAILED;

import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.Supplier;

/** A device whose memory the CPU cannot touch. Its driver works on whichever context the calling thread has. */
public abstract sealed class Gpu implements Device permits CudaDevice, RocmDevice {
    /** Closing it gives the thread back the context that it had. */
    public interface Scope extends AutoCloseable {
        @Override
        void close();
    }

    enum Residence {
        HOST,
        DEVICE,
        MANAGED
    }

    /** Exports start and end on host pages, of at most this size. */
    private static final long ALLOCATION_STEP_BYTES = 2 << 20;

    private final int ordinal;

    Gpu(int ordinal) {
        this.ordinal = ordinal;
    }

    /** Those of both vendors. A missing driver means that there are none, and no context is made. */
    public static List<Gpu> visible() {
        List<Gpu> all = new ArrayList<>();
        for (Supplier<List<? extends Gpu>> vendor :
                List.<Supplier<List<? extends Gpu>>>of(CudaDevice::all, RocmDevice::all)) {
            try {
                all.addAll(vendor.get());
            } catch (MemoryException e) {
                if (e.kind() != MemoryException.Kind.UNAVAILABLE) {
                    throw e;
                }
            }
        }
        return all;
    }

    /** In this process. Another container may count differently. */
    public int ordinal() {
        return ordinal;
    }

    /** As sysfs writes it: {@code 0000:53:00.0}. */
    public abstract String pciAddress();

    /** Enters the device's primary context. */
    public abstract Scope enter();

    /**
     * Enters the context that owns an address, or nothing if none does, as for all VMM memory. Refuses an address that
     * is not in this device's own VRAM.
     */
    public abstract Optional<Scope> enterOwnerOf(long address);

    /** The caller has entered a context of this device. */
    abstract Dmabuf export(long address, long sizeBytes);

    /** Sets addresses aside for memory that will come as dmabufs alone. A stray access to them faults. */
    public Segment reserveUnmapped(long reservedBytes) {
        long address = Libc.mmap(0, reservedBytes, Libc.PROT_NONE, Libc.MAP_PRIVATE_ANONYMOUS, -1, 0);
        if (address == Libc.MAP_FAILED) {
            throw new MemoryException(
                    FAILED, "cannot reserve %s bytes of addresses: %s".formatted(reservedBytes, Libc.lastError()));
        }
        return new Segment(
                this, Segment.Kind.DMABUF_ONLY, address, reservedBytes, () -> Libc.munmap(address, reservedBytes));
    }

    static Segment unlessFailing(Segment segment, Runnable setUp) {
        try {
            setUp.run();
            return segment;
        } catch (MemoryException e) {
            segment.close();
            throw e;
        }
    }

    static long exportable(long sizeBytes) {
        return Math.ceilDiv(sizeBytes, ALLOCATION_STEP_BYTES) * ALLOCATION_STEP_BYTES;
    }

    void requireOwnVram(long address, Residence residence, int owner) {
        String fault = switch (residence) {
            case HOST -> "host memory";
            case MANAGED -> "managed memory, whose pages move under a NIC";
            case DEVICE -> owner == ordinal ? "" : "on GPU " + owner;
        };
        if (!fault.isEmpty()) {
            throw new MemoryException(FAILED, "0x%x should be VRAM of %s, but is %s".formatted(address, this, fault));
        }
    }

    static Gpu pick(List<? extends Gpu> gpus, String vendor, int ordinal) {
        if (ordinal >= gpus.size()) {
            throw new MemoryException(
                    MemoryException.Kind.UNAVAILABLE,
                    "there is no %s:%s: this node sees %s GPUs".formatted(vendor, ordinal, gpus.size()));
        }
        return gpus.get(ordinal);
    }
}
