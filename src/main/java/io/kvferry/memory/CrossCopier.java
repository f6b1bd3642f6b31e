package io.kvferry.memory;

import java.lang.foreign.MemorySegment;

/** Copies strided rows from one segment straight to another of the same device, for one thread at a time. */
public interface CrossCopier extends AutoCloseable {
    /** ROCm is left out, since it runs such copies as kernels. */
    static boolean serves(Device device) {
        return !(device instanceof RocmDevice);
    }

    static CrossCopier on(Device device) {
        return device instanceof CudaDevice gpu ? new CudaCrossCopier(gpu) : new HostCopier(MemorySegment.NULL);
    }

    /** Starts a copy. Rows outside either segment are refused. */
    void copy(
            Segment from,
            long fromOffsetBytes,
            long fromPitchBytes,
            Segment to,
            long toOffsetBytes,
            long toPitchBytes,
            long widthBytes,
            long rows);

    /** Runs {@code copies}. Whether this returns or throws, none of them is still in flight. */
    void complete(Runnable copies);

    @Override
    void close();
}
