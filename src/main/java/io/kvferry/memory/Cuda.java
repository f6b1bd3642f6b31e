package io.kvferry.memory;

import static io.kvferry.memory.MemoryException.Kind.EXHAUSTED;
import static io.kvferry.memory.MemoryException.Kind.FAILED;
import static io.kvferry.memory.MemoryException.Kind.UNAVAILABLE;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.util.function.LongToIntFunction;

/** The CUDA driver API. It is loaded on first use, so that one build serves hosts with and without a GPU. */
final class Cuda {
    static final int SUCCESS = 0;
    static final int IPC_HANDLE_BYTES = 64;
    private static final int ERROR_OUT_OF_MEMORY = 2;
    private static final int IPC_LAZY_ENABLE_PEER_ACCESS = 1;
    static final String LIBRARY = "libcuda.so.1";

    private static boolean loaded;

    private Cuda() {}

    static synchronized void load() {
        if (loaded) {
            return;
        }
        try {
            Native.register(Cuda.class, NativeLibrary.getInstance(LIBRARY));
        } catch (UnsatisfiedLinkError e) {
            throw new MemoryException(
                    UNAVAILABLE,
                    "CUDA memory needs an NVIDIA driver, but %s could not be loaded. In a container, grant it a GPU."
                            .formatted(LIBRARY));
        }
        int result = cuInit(0);
        if (result != SUCCESS) {
            throw new MemoryException(UNAVAILABLE, "the NVIDIA driver has no usable GPU: " + nameOf(result));
        }
        loaded = true;
    }

    static void check(String call, int result) {
        if (result != SUCCESS) {
            throw new MemoryException(
                    result == ERROR_OUT_OF_MEMORY ? EXHAUSTED : FAILED, call + " failed with " + nameOf(result));
        }
    }

    /** Makes a call that writes up to 64 bits through its argument, and returns them. */
    static long query(String call, LongToIntFunction writingTo) {
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment value = arena.allocate(JAVA_LONG);
            check(call, writingTo.applyAsInt(value.address()));
            return value.get(JAVA_LONG, 0);
        }
    }

    /** This call takes a struct by value, which JNA's primitives cannot express. */
    static int cuIpcOpenMemHandle(long addressOut, byte[] handle) {
        long function = com.sun.jna.Pointer.nativeValue(
                NativeLibrary.getInstance(LIBRARY).getFunction("cuIpcOpenMemHandle_v2"));
        MemoryLayout struct = MemoryLayout.structLayout(MemoryLayout.sequenceLayout(IPC_HANDLE_BYTES, JAVA_BYTE));
        MethodHandle open = Linker.nativeLinker()
                .downcallHandle(
                        MemorySegment.ofAddress(function),
                        FunctionDescriptor.of(JAVA_INT, JAVA_LONG, struct, JAVA_INT));
        try (Arena arena = Arena.ofConfined()) {
            return (int)
                    open.invokeExact(addressOut, arena.allocateFrom(JAVA_BYTE, handle), IPC_LAZY_ENABLE_PEER_ACCESS);
        } catch (Throwable e) {
            throw new IllegalStateException(e);
        }
    }

    private static String nameOf(int error) {
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment name = arena.allocate(JAVA_LONG);
            return cuGetErrorName(error, name.address()) == SUCCESS
                    ? Libc.text(name.get(JAVA_LONG, 0))
                    : "CUDA error " + error;
        }
    }

    private static native int cuInit(int flags);

    private static native int cuGetErrorName(int error, long nameOut);

    static native int cuDriverGetVersion(long versionOut);

    static native int cuDeviceGetCount(long countOut);

    static native int cuDeviceGet(long deviceOut, int ordinal);

    static native int cuDeviceGetUuid_v2(long uuidOut, int device);

    static native int cuDeviceGetAttribute(long valueOut, int attribute, int device);

    static native int cuDevicePrimaryCtxRetain(long contextOut, int device);

    static native int cuCtxSetCurrent(long context);

    static native int cuStreamCreate(long streamOut, int flags);

    static native int cuStreamSynchronize(long stream);

    static native int cuStreamDestroy_v2(long stream);

    static native int cuMemAlloc_v2(long addressOut, long bytes);

    static native int cuMemsetD8_v2(long address, byte value, long bytes);

    static native int cuMemFree_v2(long address);

    static native int cuMemHostRegister_v2(long address, long bytes, int flags);

    static native int cuMemHostUnregister(long address);

    static native int cuMemGetAddressRange_v2(long baseOut, long bytesOut, long address);

    static native int cuIpcCloseMemHandle(long address);

    static native int cuMemAddressReserve(long addressOut, long bytes, long alignment, long wanted, long flags);

    static native int cuMemAddressFree(long address, long bytes);

    static native int cuMemImportFromShareableHandle(long handleOut, long osHandle, int handleType);

    static native int cuMemMap(long address, long bytes, long offset, long handle, long flags);

    static native int cuMemSetAccess(long address, long bytes, long descriptors, long count);

    static native int cuMemUnmap(long address, long bytes);

    static native int cuMemRelease(long handle);

    static native int cuMemcpy2DAsync_v2(long parameters, long stream);

    static native int cuMemcpyAsync(long destination, long source, long bytes, long stream);
}
