package io.kvferry.fabric;

import static java.lang.foreign.ValueLayout.JAVA_BOOLEAN;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.HexFormat;
import java.util.concurrent.TimeUnit;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** libfabric's endpoint, with its own completion queue and address vector. */
final class NativeEndpoint implements Endpoint {
    private static final Logger log = LoggerFactory.getLogger(NativeEndpoint.class);
    private static final int MAX_ADDRESS_BYTES = 128;
    /** No provider's default completion queue is shorter, and efa does not guard its own against overrun. */
    private static final int MAX_DEPTH = 1024;

    private static final long QUIESCE_NS = TimeUnit.MILLISECONDS.toNanos(200);

    private static final int OPT_HMEM_P2P = 8;
    private static final int OPT_CUDA_API_PERMITTED = 10;
    private static final int OPT_EFA_EMULATED_READ = -251_265_023;
    private static final int P2P_REQUIRED = 1;

    final long handle;
    private final Nic.Mode mode;
    private final int depth;
    private final boolean reachesGpus;
    private final String address;
    private final MemorySegment scratch = Arena.ofAuto().allocate(MAX_ADDRESS_BYTES, Long.BYTES);
    /** Pairs of a tag and a result. */
    private final MemorySegment batch = Arena.ofAuto().allocate(JAVA_LONG, 2 * Shim.MAX_BATCH);

    private final int receiveTries;
    private boolean needsAnchor;
    private boolean closed;

    NativeEndpoint(long domain, Nic.Mode mode) {
        this.mode = mode;
        needsAnchor = mode.isRxm();
        receiveTries = mode.isRxm() ? MAX_DEPTH : 1;
        int operations = mode.query.has(Query.RMA) ? (int) Math.min(mode.queueDepth(), MAX_DEPTH) : MAX_DEPTH;
        depth = operations;
        // With no event queue to report it to, efa aborts the process on an error that belongs to no operation.
        int withEq = mode.isEfa() ? 1 : 0;
        // The efa fabric's descriptor stays readable after one completion, and misses its own timers.
        int withFd = mode.isEfa() && !mode.isEfaDirect() ? 0 : 1;
        handle = Shim.open(
                (out, failedCall) -> Shim.kvf_open(domain, operations, withEq, withFd, out, failedCall),
                Shim::kvf_close);
        try {
            reachesGpus = mode.takesGpuMemory() && forbidGpuCopies();
            Shim.check("fi_enable", Shim.kvf_enable(handle));
            long lengthBytes = Shim.check("fi_getname", Shim.kvf_name(handle, scratch.address(), scratch.byteSize()));
            address = HexFormat.of().formatHex(scratch.asSlice(0, lengthBytes).toArray(JAVA_BYTE));
        } catch (FabricException e) {
            Shim.kvf_close(handle);
            throw e;
        }
    }

    /**
     * Left to itself, efa sets SYNC_MEMOPS on CUDA memory, which fails for VMM, and copies where it has no peer-to-peer
     * path. Any other error than "unsupported" means that the provider has no such habit, or no CUDA.
     */
    private boolean forbidGpuCopies() {
        scratch.set(JAVA_INT, 0, P2P_REQUIRED);
        int p2p = Shim.kvf_set_option(handle, OPT_HMEM_P2P, scratch.address(), Integer.BYTES);
        scratch.set(JAVA_BOOLEAN, 0, false);
        int noCuda = Shim.kvf_set_option(handle, OPT_CUDA_API_PERMITTED, scratch.address(), 1);
        return p2p != Shim.EOPNOTSUPP && noCuda != Shim.EOPNOTSUPP;
    }

    @Override
    public boolean reachesGpus() {
        return reachesGpus;
    }

    @Override
    public boolean emulatesReads() {
        return mode.isEfa()
                && Shim.kvf_get_option(handle, OPT_EFA_EMULATED_READ, scratch.address(), 1) == 0
                && scratch.get(JAVA_BOOLEAN, 0);
    }

    @Override
    public int depth() {
        return depth;
    }

    @Override
    public String address() {
        return address;
    }

    @Override
    public long resolve(String peerAddress) {
        if (peerAddress.length() != address.length() || !peerAddress.chars().allMatch(HexFormat::isHexDigit)) {
            throw new FabricException("the peer's endpoint is of another provider or IP version than this node's");
        }
        scratch.copyFrom(MemorySegment.ofArray(HexFormat.of().parseHex(peerAddress)));
        return Shim.check("fi_av_insert", Shim.kvf_insert(handle, scratch.address()));
    }

    @Override
    public void forget(long peer) {
        Shim.check("fi_av_remove", Shim.kvf_remove(handle, peer));
    }

    @Override
    public boolean trySend(MemorySegment message, long descriptor, long peer, int tag) {
        int result = Shim.kvf_send(handle, message.address(), message.byteSize(), descriptor, peer, tag);
        return result != Shim.EAGAIN && Shim.check("fi_send", result) == 0;
    }

    @Override
    public void receive(MemorySegment buffer, long descriptor, int tag) {
        if (needsAnchor) {
            anchor();
        }
        // ofi_rxm drops a waiting message whose sender has closed by refusing one receive, which is no fault of ours.
        int result;
        int tries = receiveTries;
        do {
            result = Shim.kvf_receive(handle, buffer.address(), buffer.byteSize(), descriptor, tag);
        } while (result == Shim.EOTHER && --tries > 0);
        Shim.check("fi_recv", result);
    }

    /**
     * ofi_rxm frees its table of connections with the last of them, and then crashes on a waiting message. One to this
     * endpoint itself keeps the table. A first send only starts that connection, and posts nothing.
     */
    private void anchor() {
        needsAnchor = false;
        var _ = trySend(MemorySegment.NULL, 0, resolve(address), -1);
    }

    @Override
    public int tryRead(ReadList reads, int first, long peer, int tag) {
        // Only efa-direct gains from FI_MORE on reads, and the efa fabric can leave such a run unflushed.
        int oneDoorbell = mode.isEfaDirect() ? 1 : 0;
        int count = reads.size() - first;
        return (int)
                Shim.check("fi_readmsg", Shim.kvf_read(handle, reads.addressOf(first), count, peer, tag, oneDoorbell));
    }

    @Override
    public int poll(Completions completions) {
        int count = (int) Shim.check("fi_cq_read", Shim.kvf_poll(handle, batch.address()));
        for (int i = 0; i < count; i++) {
            int tag = (int) batch.getAtIndex(JAVA_LONG, 2L * i);
            int result = (int) batch.getAtIndex(JAVA_LONG, 2L * i + 1);
            if (tag >= 0 && result >= 0) {
                completions.onCompleted(tag, result);
            } else if (tag >= 0) {
                completions.onFailed(tag, Shim.text(Shim.kvf_failure(handle)));
            } else if (result < 0) {
                log.debug("libfabric reported: {}", Shim.text(Shim.kvf_failure(handle)));
            }
        }
        return count;
    }

    @Override
    public void close() {
        if (!closed) {
            closed = true;
            if (mode.isRxm() && !mode.query.has(Query.RMA)) {
                quiesce();
            }
            Shim.check("fi_close of an endpoint", Shim.kvf_close(handle));
        }
    }

    /**
     * Before libfabric 2.7, ofi_rxm frees a connection and then acts on its last completions, which crashes if one
     * starts or ends a long message. With no receive out, none can. A sender's wait spares its receiver the same.
     */
    private void quiesce() {
        long startNs = System.nanoTime();
        while (Shim.kvf_cancel(handle) > 0 && System.nanoTime() - startNs < QUIESCE_NS) {
            Shim.kvf_poll(handle, batch.address());
        }
    }
}
