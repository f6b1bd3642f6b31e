package io.kvferry.fabric;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.function.LongConsumer;

/** The calls of native/shim.c, which is inside the jar. {@link Library} binds them. */
final class Shim {
    static final int EAGAIN = -11;
    static final int EOPNOTSUPP = -95;
    static final int EOTHER = -256;
    static final int MAX_BATCH = 64;

    /** One entry of fi_getinfo's answer, valid until that answer is freed. */
    record Info(
            long handle,
            String provider,
            String domain,
            int addressFormat,
            long mrMode,
            long maxMessageBytes,
            long queueDepth,
            long maxRegions) {}

    interface Opener {
        int open(long handleOut, long failedCallOut);
    }

    private Shim() {}

    static long open(Opener opener, LongConsumer closer) {
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment handle = arena.allocate(JAVA_LONG);
            MemorySegment failedCall = arena.allocate(JAVA_LONG);
            int result = opener.open(handle.address(), failedCall.address());
            if (result < 0) {
                closer.accept(handle.get(JAVA_LONG, 0));
            }
            check(text(failedCall.get(JAVA_LONG, 0)), result);
            return handle.get(JAVA_LONG, 0);
        }
    }

    static long check(String call, long result) {
        if (result < 0) {
            int errno = (int) -result;
            throw new FabricException(
                    "%s failed with errno %s (%s)".formatted(call, errno, text(kvf_strerror(-errno))), errno);
        }
        return result;
    }

    static String text(long address) {
        return MemorySegment.ofAddress(address).reinterpret(Integer.MAX_VALUE).getString(0);
    }

    /** A size_t, where providers write "no limit" as its largest value. */
    static long saturated(long unsigned) {
        return unsigned < 0 ? Long.MAX_VALUE : unsigned;
    }

    static native long kvf_load(long path);

    static native long kvf_library_file();

    static native int kvf_header_version();

    static native int kvf_library_version();

    private static native long kvf_strerror(int error);

    static native int kvf_find(int version, long provider, long fabric, long host, long caps, int threading, long out);

    static native long kvf_describe(long info, long fieldsOut);

    static native void kvf_free(long info);

    static native long kvf_max_region_bytes(long device);

    static native int kvf_open_domain(long info, long domainOut, long failedCallOut);

    static native void kvf_close_domain(long domain);

    static native int kvf_register(
            long domain,
            long address,
            long length,
            int fd,
            long fdOffset,
            long access,
            int iface,
            int ordinal,
            long wantedKey,
            long fieldsOut);

    static native int kvf_deregister(long region);

    static native int kvf_open(long domain, long depth, int withEq, int withFd, long endpointOut, long failedCallOut);

    static native int kvf_set_option(long endpoint, int option, long value, long length);

    static native int kvf_get_option(long endpoint, int option, long value, long length);

    static native int kvf_enable(long endpoint);

    static native int kvf_close(long endpoint);

    static native int kvf_name(long endpoint, long name, long capacity);

    static native long kvf_insert(long endpoint, long name);

    static native int kvf_remove(long endpoint, long peer);

    static native int kvf_send(long endpoint, long buffer, long length, long descriptor, long peer, int tag);

    static native int kvf_receive(long endpoint, long buffer, long length, long descriptor, int tag);

    static native int kvf_read(long endpoint, long reads, int count, long peer, int tag, int oneDoorbell);

    static native int kvf_cancel(long endpoint);

    static native int kvf_poll(long endpoint, long completions);

    static native long kvf_failure(long endpoint);

    static native int kvf_open_doorbell();

    static native void kvf_ring(int doorbell);

    static native void kvf_close_doorbell(int doorbell);

    static native int kvf_wait(int doorbell, long endpoints, long count, int timeoutMs);
}
