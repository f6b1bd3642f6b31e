package io.kvferry.fabric;

/** Registered memory. Local operations name it by {@code address} and {@code descriptor}, peers by the other two. */
public record Region(long handle, long address, long sizeBytes, long descriptor, long remoteAddress, long key)
        implements AutoCloseable {
    /** No local operation may be in flight on it. A peer's read fails from here on. */
    @Override
    public void close() {
        Shim.check("fi_close of a region", Shim.kvf_deregister(handle));
    }
}
