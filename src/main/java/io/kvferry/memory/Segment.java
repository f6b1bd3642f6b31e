package io.kvferry.memory;

import java.lang.foreign.MemorySegment;
import java.util.List;

/**
 * One stretch of a device's memory, mapped into this process.
 *
 * @param bytes for a GPU only an address and a size, which the CPU must not touch
 */
public record Segment(Device device, MemorySegment bytes, Runnable release) implements AutoCloseable {
    static Segment at(Device device, long address, long sizeBytes, Runnable release) {
        return new Segment(device, MemorySegment.ofAddress(address).reinterpret(sizeBytes), release);
    }

    /** One that fails to close does not keep the others mapped. */
    public static void closeAll(List<Segment> segments) {
        MemoryException failure = null;
        for (Segment segment : segments) {
            try {
                segment.close();
            } catch (MemoryException e) {
                failure = e;
            }
        }
        if (failure != null) {
            throw failure;
        }
    }

    public long sizeBytes() {
        return bytes.byteSize();
    }

    /** No copy may be running. This can block for as long as the kernel or the driver takes. */
    @Override
    public void close() {
        release.run();
    }
}
