package io.kvferry.fabric;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.HexFormat;

final class ShimEndpoint implements Endpoint {
    private static final int BATCH = 64;
    private static final int MAX_ADDRESS_BYTES = 128;

    private final long handle;
    private final String address;
    private final MemorySegment name = Arena.ofAuto().allocate(MAX_ADDRESS_BYTES, Long.BYTES);
    /** Pairs of a context and a result. */
    private final MemorySegment batch = Arena.ofAuto().allocate(JAVA_LONG, 2 * BATCH);

    private boolean closed;

    ShimEndpoint(long handle) {
        this.handle = handle;
        long lengthBytes = Shim.check("fi_getname", Shim.kvf_name(handle, name.address(), name.byteSize()));
        address = HexFormat.of().formatHex(name.asSlice(0, lengthBytes).toArray(JAVA_BYTE));
    }

    @Override
    public String address() {
        return address;
    }

    @Override
    public long resolve(String peerAddress) {
        if (peerAddress.length() != address.length()) {
            throw new FabricException("the peer's endpoint is of another provider or IP version than this node's");
        }
        name.copyFrom(MemorySegment.ofArray(HexFormat.of().parseHex(peerAddress)));
        return Shim.check("fi_av_insert", Shim.kvf_insert(handle, name.address()));
    }

    @Override
    public boolean trySend(MemorySegment message, long peer, int tag) {
        int result = Shim.kvf_send(handle, message.address(), message.byteSize(), peer, contextOf(tag));
        return result != Shim.EAGAIN && Shim.check("fi_send", result) == 0;
    }

    @Override
    public void receive(MemorySegment buffer, int tag) {
        Shim.check("fi_recv", Shim.kvf_receive(handle, buffer.address(), buffer.byteSize(), contextOf(tag)));
    }

    /** Context 0 is kept free, because a provider reports errors of its own under it. */
    private static long contextOf(int tag) {
        return tag + 1L;
    }

    @Override
    public int poll(Completions completions) {
        int count = (int) Shim.check("fi_cq_read", Shim.kvf_poll(handle, batch.address(), BATCH));
        for (int i = 0; i < count; i++) {
            int tag = (int) batch.getAtIndex(JAVA_LONG, 2L * i) - 1;
            int result = (int) batch.getAtIndex(JAVA_LONG, 2L * i + 1);
            if (tag >= 0 && result >= 0) {
                completions.onCompleted(tag, result);
            } else if (tag >= 0) {
                completions.onFailed(tag, Shim.describe(result));
            }
        }
        return count;
    }

    @Override
    public void await(int timeoutMs) {
        Shim.check("fi_trywait", Shim.kvf_wait(handle, timeoutMs));
    }

    @Override
    public synchronized void wake() {
        if (!closed) {
            Shim.kvf_wake(handle);
        }
    }

    @Override
    public synchronized void close() {
        if (!closed) {
            closed = true;
            Shim.kvf_close(handle);
        }
    }
}
