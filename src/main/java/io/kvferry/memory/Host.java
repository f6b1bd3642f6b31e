package io.kvferry.memory;

import static io.kvferry.memory.MemoryException.Kind.EXHAUSTED;
import static io.kvferry.memory.MemoryException.Kind.FAILED;

import com.sun.management.OperatingSystemMXBean;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.atomic.AtomicLong;

/** The machine's own memory. It is locked only while a NIC has it registered. */
public enum Host implements Device {
    MEMORY;

    private static final long HEADROOM_BYTES = 256L << 20;
    private static final long STEP_BYTES = 8L << 20;
    private static final AtomicLong allocatedBytes = new AtomicLong();

    @Override
    public Segment allocate(long sizeBytes) {
        long freeBytes = freeBytes();
        if (sizeBytes > freeBytes) {
            throw new MemoryException(
                    EXHAUSTED, "%s bytes of host memory are needed, and %s are free".formatted(sizeBytes, freeBytes));
        }
        return allocateFromHeadroom(sizeBytes);
    }

    /** For the service's own small buffers, which the headroom is kept for. */
    Segment allocateFromHeadroom(long sizeBytes) {
        long address = Libc.mmap(0, sizeBytes, Libc.PROT_READ_WRITE, Libc.MAP_PRIVATE_ANONYMOUS, -1, 0);
        if (address == Libc.MAP_FAILED) {
            throw new MemoryException(EXHAUSTED, "cannot map %s bytes: %s".formatted(sizeBytes, Libc.lastError()));
        }
        // Scattered blocks miss the TLB less in huge pages. A kernel without them refuses, which is harmless.
        int _ = Libc.madvise(address, sizeBytes, Libc.MADV_HUGEPAGE);
        allocatedBytes.addAndGet(sizeBytes);
        Segment segment = new Segment(this, Segment.Kind.PLAIN, address, sizeBytes, () -> {
            unmap(address, sizeBytes);
            allocatedBytes.addAndGet(-sizeBytes);
        });
        for (long page = 0, pageBytes = Libc.getpagesize(); page < sizeBytes; page += pageBytes) {
            segment.bytes().set(ValueLayout.JAVA_BYTE, page, (byte) 0);
        }
        return segment;
    }

    /** Maps part of an engine's shared file. The caller keeps the descriptor. */
    public Segment map(int fd, long offsetBytes, long sizeBytes) {
        long fileBytes = sizeOf(fd);
        if (offsetBytes < 0 || sizeBytes <= 0 || sizeBytes > fileBytes - offsetBytes) {
            throw new MemoryException(
                    FAILED,
                    "%s bytes at offset %s do not fit a shared file of %s bytes"
                            .formatted(sizeBytes, offsetBytes, fileBytes));
        }
        long address = Libc.mmap(0, sizeBytes, Libc.PROT_READ_WRITE, Libc.MAP_SHARED, fd, offsetBytes);
        if (address == Libc.MAP_FAILED) {
            throw new MemoryException(FAILED, "cannot map the shared file to read and write: " + Libc.lastError());
        }
        adviseInSteps(address, sizeBytes, Libc.MADV_POPULATE_READ);
        return new Segment(this, Segment.Kind.PLAIN, address, sizeBytes, () -> unmap(address, sizeBytes));
    }

    private static void unmap(long address, long sizeBytes) {
        adviseInSteps(address, sizeBytes, Libc.MADV_DONTNEED);
        Libc.munmap(address, sizeBytes);
    }

    /**
     * One call for a whole pool would hold the process's mmap lock for seconds, and the JVM soon stops without it.
     * Where a kernel refuses, as before 5.14, the pages come with their first use or go with the mapping.
     */
    private static void adviseInSteps(long address, long sizeBytes, int advice) {
        for (long doneBytes = 0; doneBytes < sizeBytes; doneBytes += STEP_BYTES) {
            int _ = Libc.madvise(address + doneBytes, Math.min(STEP_BYTES, sizeBytes - doneBytes), advice);
        }
    }

    @Override
    public Copier openCopier(MemorySegment staging) {
        return new HostCopier(staging);
    }

    private static long sizeOf(int fd) {
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment status = arena.allocate(Libc.STATX_BYTES, Long.BYTES);
            long emptyPath = arena.allocateFrom("").address();
            if (Libc.statx(fd, emptyPath, Libc.AT_EMPTY_PATH, Libc.STATX_SIZE, status.address()) != 0) {
                throw new MemoryException(FAILED, "cannot read the shared file's size: " + Libc.lastError());
            }
            return status.get(ValueLayout.JAVA_LONG, Libc.STATX_SIZE_OFFSET);
        }
    }

    /** The container's limit, or else the machine's memory. */
    public static long totalBytes() {
        return ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class).getTotalMemorySize();
    }

    /** Linux would grant more, and kill the process when it was touched. */
    private static long freeBytes() {
        try {
            long machineFreeBytes = Files.readAllLines(Path.of("/proc/meminfo")).stream()
                    .filter(line -> line.startsWith("MemAvailable:"))
                    .mapToLong(line -> Long.parseLong(line.replaceAll("\\D", "")) * 1024)
                    .findFirst()
                    .orElseThrow();
            return Math.max(0, Math.min(machineFreeBytes, totalBytes() - allocatedBytes.get()) - HEADROOM_BYTES);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    @Override
    public String toString() {
        return "host";
    }
}
