package io.kvferry.memory;

import java.lang.foreign.MemorySegment;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** Host memory that every device can copy to and from. One thread at a time may copy. */
public final class Staging implements AutoCloseable {
    private final Segment memory;
    private final Map<Device, Copier> copiers = new ConcurrentHashMap<>();

    public Staging(long sizeBytes) {
        memory = Host.MEMORY.allocateFromHeadroom(sizeBytes);
    }

    public Segment segment() {
        return memory;
    }

    public MemorySegment bytes() {
        return memory.bytes();
    }

    /** The first call for a GPU is slow, and may be made ahead of time from any thread. */
    public Copier copierFor(Device device) {
        return copiers.computeIfAbsent(device, _ -> device.openCopier(memory.bytes()));
    }

    @Override
    public void close() {
        try (memory) {
            copiers.values().forEach(Copier::close);
        }
    }
}
