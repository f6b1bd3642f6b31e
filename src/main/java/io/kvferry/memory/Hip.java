package io.kvferry.memory;

import static io.kvferry.memory.MemoryException.Kind.EXHAUSTED;
import static io.kvferry.memory.MemoryException.Kind.FAILED;
import static io.kvferry.memory.MemoryException.Kind.UNAVAILABLE;

import com.sun.jna.Function;
import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import java.util.List;
import java.util.Objects;
import java.util.function.LongToIntFunction;
import org.jspecify.annotations.Nullable;

/** AMD's HIP runtime. It is loaded on first use, so that one build serves hosts with and without it. */
final class Hip {
    static final int SUCCESS = 0;
    static final int ERROR_INVALID_VALUE = 1;
    private static final int ERROR_OUT_OF_MEMORY = 2;

    private static @Nullable NativeLibrary library;

    private Hip() {}

    static synchronized void load() {
        if (library != null) {
            return;
        }
        NativeLibrary found = find("libamdhip64.so", "", ".7", ".6", ".5");
        Native.register(Hip.class, found);
        int result = hipInit(0);
        if (result != SUCCESS) {
            throw new MemoryException(UNAVAILABLE, "ROCm has no usable GPU: " + Libc.text(hipGetErrorName(result)));
        }
        library = found;
    }

    /** ROCm's own folder is often unknown to the dynamic linker. */
    private static NativeLibrary find(String name, String... versions) {
        for (String folder : List.of("", "/opt/rocm/lib/")) {
            for (String version : versions) {
                try {
                    return NativeLibrary.getInstance(folder + name + version);
                } catch (UnsatisfiedLinkError _) {
                    // The next name may be there.
                }
            }
        }
        throw new MemoryException(
                UNAVAILABLE,
                "ROCm memory needs an AMD GPU and its runtime, but %s could not be loaded".formatted(name));
    }

    static void check(String call, int result) {
        if (result != SUCCESS) {
            throw new MemoryException(
                    result == ERROR_OUT_OF_MEMORY ? EXHAUSTED : FAILED,
                    call + " failed with " + Libc.text(hipGetErrorName(result)));
        }
    }

    /** Makes a call that writes up to 64 bits through its argument, and returns them. */
    static long query(String call, LongToIntFunction writingTo) {
        return Out.number(out -> check(call, writingTo.applyAsInt(out)));
    }

    static int majorVersion() {
        return (int) (query("hipRuntimeGetVersion", Hip::hipRuntimeGetVersion) / 10_000_000);
    }

    /** The one flag that this call requires was 0 in early ROCm 5. */
    static synchronized int hipIpcOpenMemHandle(long addressOut, byte[] handle) {
        Function open = Objects.requireNonNull(library).getFunction("hipIpcOpenMemHandle");
        int result = Out.openIpcHandle(open, addressOut, handle, Out.IPC_LAZY_ENABLE_PEER_ACCESS);
        return result == ERROR_INVALID_VALUE && majorVersion() < 6
                ? Out.openIpcHandle(open, addressOut, handle, 0)
                : result;
    }

    /** HIP has started the HSA runtime beneath it. Early ROCm 5 lacks this call. */
    static int exportDmabuf(long address, long sizeBytes, long fdOut, long offsetOut) {
        try {
            return find("libhsa-runtime64.so", ".1")
                    .getFunction("hsa_amd_portable_export_dmabuf")
                    .invokeInt(new Object[] {address, sizeBytes, fdOut, offsetOut});
        } catch (UnsatisfiedLinkError e) {
            throw new MemoryException(UNAVAILABLE, "this ROCm has no hsa_amd_portable_export_dmabuf");
        }
    }

    private static native int hipInit(int flags);

    private static native long hipGetErrorName(int error);

    private static native int hipRuntimeGetVersion(long versionOut);

    static native int hipGetDeviceCount(long countOut);

    static native int hipDeviceGetPCIBusId(long textOut, int capacity, int device);

    static native int hipGetDevice(long deviceOut);

    static native int hipSetDevice(int device);

    static native int hipPointerGetAttributes(long attributesOut, long address);

    static native int hipMemGetAddressRange(long baseOut, long bytesOut, long address);

    static native int hipMalloc(long addressOut, long bytes);

    static native int hipMemset(long address, int value, long bytes);

    static native int hipFree(long address);

    static native int hipIpcCloseMemHandle(long address);

    static native int hipHostRegister(long address, long bytes, int flags);

    static native int hipHostUnregister(long address);

    static native int hipStreamCreateWithFlags(long streamOut, int flags);

    static native int hipStreamSynchronize(long stream);

    static native int hipStreamDestroy(long stream);

    static native int hipMemcpy2DAsync(
            long destination,
            long destinationPitch,
            long source,
            long sourcePitch,
            long width,
            long height,
            int kind,
            long stream);
}
