package io.kvferry.registration;

import com.fasterxml.jackson.annotation.JsonValue;
import io.kvferry.memory.Device;
import io.kvferry.memory.Gpu;
import java.util.List;
import java.util.Locale;

/** A way to give memory to a NIC. */
public enum Strategy {
    /** Pinned pages, which count against RLIMIT_MEMLOCK once for each NIC. */
    HOST,
    /** A dmabuf that the engine or this process exported. libfabric's own export is never relied on. */
    DMABUF,
    /** A bare GPU address, which only a peer-memory kernel module can resolve. Without one it gives EFAULT. */
    PEER_MEMORY;

    /** The best first. */
    static List<Strategy> forMemoryOf(Device device) {
        return device instanceof Gpu ? List.of(DMABUF, PEER_MEMORY) : List.of(HOST);
    }

    @JsonValue
    @Override
    public String toString() {
        return name().toLowerCase(Locale.ROOT);
    }
}
