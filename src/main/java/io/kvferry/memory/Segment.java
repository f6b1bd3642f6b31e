package io.kvferry.memory;

import static io.kvferry.memory.MemoryException.Kind.FAILED;

import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;

/**
 * One allocation of a device's memory, as this process knows it. Its identity is this object and not its address,
 * which a later allocation may have too.
 */
public final class Segment implements AutoCloseable {
    public enum Kind {
        /** Host memory, or VRAM that was allocated here. */
        PLAIN,
        /** An engine's ordinary VRAM, which only that engine can export. */
        IPC,
        /** An engine's VMM memory. It grows with each chunk that is mapped. */
        CHUNKED,
        /** VRAM that only a NIC can reach. It grows with each dmabuf, and its addresses lead nowhere. */
        DMABUF_ONLY
    }

    private final Device device;
    private final Kind kind;
    private final MemorySegment bytes;
    private final List<Dmabuf> dmabufs = new ArrayList<>();
    private final Runnable release;
    private final List<Runnable> closers = new ArrayList<>();
    private volatile long sizeBytes;

    public Segment(Device device, Kind kind, long address, long reservedBytes, Runnable release) {
        this.device = device;
        this.kind = kind;
        bytes = MemorySegment.ofAddress(address).reinterpret(reservedBytes);
        sizeBytes = kind == Kind.CHUNKED || kind == Kind.DMABUF_ONLY ? 0 : reservedBytes;
        this.release = release;
    }

    /** One that fails to close does not keep the others mapped. */
    public static void closeAll(List<Segment> segments) {
        runAll(segments.stream().<Runnable>map(segment -> segment::close).toList());
    }

    /** Whether copies can reach them all, as the packed path needs. */
    public static boolean areMapped(List<Segment> segments) {
        return segments.stream().noneMatch(segment -> segment.kind == Kind.DMABUF_ONLY);
    }

    public Device device() {
        return device;
    }

    public Kind kind() {
        return kind;
    }

    /** All that it may grow to. For a GPU this is only an address and a size, which the CPU must not touch. */
    public MemorySegment bytes() {
        return bytes;
    }

    /** How much of it has memory behind it. */
    public long sizeBytes() {
        return sizeBytes;
    }

    void growTo(long newSizeBytes) {
        sizeBytes = newSizeBytes;
    }

    /** Adds a dmabuf that the engine exported, for the bytes after the last one's. The caller keeps the descriptor. */
    public synchronized void addDmabuf(int fd, long fdOffsetBytes, long lengthBytes) {
        long roomBytes = (kind == Kind.DMABUF_ONLY ? bytes.byteSize() : sizeBytes) - exportedBytes();
        if (device == Host.MEMORY || lengthBytes <= 0 || lengthBytes > roomBytes) {
            throw new MemoryException(
                    FAILED,
                    "a dmabuf of %s bytes does not fit its segment, which has %s bytes of VRAM left"
                            .formatted(lengthBytes, device == Host.MEMORY ? 0 : roomBytes));
        }
        dmabufs.add(Dmabuf.copyOf(fd, fdOffsetBytes, lengthBytes));
        sizeBytes = Math.max(sizeBytes, exportedBytes());
    }

    /** Dmabufs that cover the segment in order, and close with it. What none covers yet is exported now, once. */
    public synchronized List<Dmabuf> dmabufs() {
        long exportedBytes = exportedBytes();
        if (exportedBytes < sizeBytes) {
            if (kind == Kind.IPC || !(device instanceof Gpu gpu)) {
                throw new MemoryException(FAILED, "the engine sent no dmabuf, and nobody else can export its memory");
            }
            dmabufs.add(gpu.export(bytes.address() + exportedBytes, sizeBytes - exportedBytes));
        }
        return List.copyOf(dmabufs);
    }

    private long exportedBytes() {
        return dmabufs.stream().mapToLong(Dmabuf::sizeBytes).sum();
    }

    /** Runs {@code closer} while the memory is still there. */
    public synchronized void beforeClosing(Runnable closer) {
        closers.add(closer);
    }

    /** No copy may be running. This can block for as long as the kernel or the driver takes. */
    @Override
    public void close() {
        runAll(closingSteps());
    }

    private synchronized List<Runnable> closingSteps() {
        List<Runnable> steps = new ArrayList<>(closers);
        dmabufs.forEach(dmabuf -> steps.add(dmabuf::close));
        steps.add(release);
        return steps;
    }

    private static void runAll(List<Runnable> steps) {
        RuntimeException failure = null;
        for (Runnable step : steps) {
            try {
                step.run();
            } catch (RuntimeException e) {
                failure = e;
            }
        }
        if (failure != null) {
            throw failure;
        }
    }
}
