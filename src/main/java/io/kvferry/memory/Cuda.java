package io.kvferry.memory;

import static io.kvferry.memory.MemoryException.Kind.EXHAUSTED;
import static io.kvferry.memory.MemoryException.Kind.FAILED;
import static io.kvferry.memory.MemoryException.Kind.UNAVAILABLE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.function.LongToIntFunction;

/** The CUDA driver API. It is loaded on first use, so that one build serves hosts with and without a GPU. */
final class Cuda {
    static final int SUCCESS = 0;
    static final int MEMORY_HOST = 1;
    static final int MEMORY_DEVICE = 2;
    private static final int ERROR_OUT_OF_MEMORY = 2;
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
        return Out.number(out -> check(call, writingTo.applyAsInt(out)));
    }

    /** Unlike the call for one attribute, this needs no context, and gives zeros for memory that CUDA does not know. */
    static long[] pointerAttributes(long address, int... attributes) {
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment values = arena.allocate(JAVA_LONG, attributes.length);
            long[] places = new long[attributes.length];
            Arrays.setAll(places, i -> values.address() + (long) i * Long.BYTES);
            long names = arena.allocateFrom(JAVA_INT, attributes).address();
            check(
                    "cuPointerGetAttributes",
                    cuPointerGetAttributes(
                            attributes.length,
                            names,
                            arena.allocateFrom(JAVA_LONG, places).address(),
                            address));
            return values.toArray(JAVA_LONG);
        }
    }

    static int cuIpcOpenMemHandle(long addressOut, byte[] handle) {
        return Out.openIpcHandle(
                NativeLibrary.getInstance(LIBRARY).getFunction("cuIpcOpenMemHandle_v2"),
                addressOut,
                handle,
                Out.IPC_LAZY_ENABLE_PEER_ACCESS);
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

    static native int cuCtxPushCurrent_v2(long context);

    static native int cuCtxPopCurrent_v2(long contextOut);

    static native int cuDeviceGetPCIBusId(long textOut, int capacity, int device);

    private static native int cuPointerGetAttributes(int count, long attributes, long valuesOut, long address);

    static native int cuMemGetHandleForAddressRange(long fdOut, long address, long bytes, int type, long flags);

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
