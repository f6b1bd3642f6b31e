package io.kvferry.fabric;

import com.sun.jna.Native;
import com.sun.jna.Platform;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** The calls of native/shim.c, which is inside the jar. */
final class Shim {
    static final int EAGAIN = -11;

    /** Left to itself, libfabric installs signal handlers and patches libc's mapping calls under the JVM. */
    private static final Map<String, String> JVM_SAFE_ENVIRONMENT = Map.of(
            "IPATH_NO_BACKTRACE", "1",
            "HFI_NO_BACKTRACE", "1",
            "FI_MR_CACHE_MONITOR", "disabled",
            "FI_MR_CACHE_MAX_COUNT", "0",
            "FI_MR_CUDA_CACHE_MONITOR_ENABLED", "0",
            "FI_MR_ROCR_CACHE_MONITOR_ENABLED", "0");

    private static @Nullable String loadedLibrary;

    private Shim() {}

    static synchronized void load(String library) {
        if (library.equals(loadedLibrary)) {
            return;
        }
        if (loadedLibrary != null) {
            throw new FabricException("cannot load %s: this process already has %s".formatted(library, loadedLibrary));
        }
        try (Arena arena = Arena.ofConfined()) {
            Native.register(Environment.class, Platform.C_LIBRARY_NAME);
            Native.register(Shim.class, "kvferry");
            JVM_SAFE_ENVIRONMENT.forEach((name, value) -> Environment.setenv(
                    arena.allocateFrom(name).address(),
                    arena.allocateFrom(value).address(),
                    0));
            // Otherwise glibc keeps a closed endpoint's 16 MiB of buffers, in the arena of each thread that had one.
            Environment.mallopt(Environment.M_MMAP_THRESHOLD, 1 << 20);
            long error = kvf_load(arena.allocateFrom(library).address());
            if (error != 0) {
                throw new FabricException(
                        "cannot load libfabric: %s. Install it, or give its path as --kvferry.fabric.library."
                                .formatted(text(error)));
            }
        } catch (UnsatisfiedLinkError e) {
            throw new FabricException("cannot unpack and load the native code in the jar. It needs a build for this "
                    + "processor, and a writable folder that allows execution (-Djna.tmpdir): " + e.getMessage());
        }
        loadedLibrary = library;
    }

    static long check(String call, long result) {
        if (result < 0) {
            throw new FabricException(call + " failed: " + describe((int) result));
        }
        return result;
    }

    static String describe(int error) {
        return text(kvf_strerror(error));
    }

    static String text(long address) {
        return MemorySegment.ofAddress(address).reinterpret(Integer.MAX_VALUE).getString(0);
    }

    private static native long kvf_load(long path);

    private static native long kvf_strerror(int error);

    static native int kvf_header_version();

    static native int kvf_library_version();

    static native int kvf_open(int version, long provider, long host, long endpointOut, long failedCallOut);

    static native void kvf_close(long endpoint);

    static native int kvf_name(long endpoint, long name, long capacity);

    static native long kvf_insert(long endpoint, long name);

    static native int kvf_send(long endpoint, long buffer, long length, long peer, long context);

    static native int kvf_receive(long endpoint, long buffer, long length, long context);

    static native int kvf_poll(long endpoint, long completions, long capacity);

    static native int kvf_wait(long endpoint, int timeoutMs);

    static native void kvf_wake(long endpoint);

    private static final class Environment {
        static final int M_MMAP_THRESHOLD = -3;

        static native int setenv(long name, long value, int overwrite);

        static native int mallopt(int parameter, int value);
    }
}
