package io.kvferry.memory;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import com.sun.jna.Function;
import com.sun.jna.Pointer;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.util.Locale;
import java.util.function.LongConsumer;

/** Calls that answer through a pointer, in the ways that both vendors' drivers share. */
final class Out {
    private static final int IPC_HANDLE_BYTES = 64;
    static final int IPC_LAZY_ENABLE_PEER_ACCESS = 1;

    private Out() {}

    /** Returns what the call wrote into zeroed memory. */
    static MemorySegment struct(int sizeBytes, LongConsumer writingTo) {
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment value = arena.allocate(sizeBytes, Long.BYTES);
            writingTo.accept(value.address());
            return MemorySegment.ofArray(value.toArray(JAVA_LONG));
        }
    }

    static long number(LongConsumer writingTo) {
        return struct(Long.BYTES, writingTo).get(JAVA_LONG, 0);
    }

    /** The call is given room for 32 bytes. */
    static String pciAddress(LongConsumer writingTo) {
        return struct(32, writingTo).getString(0).toLowerCase(Locale.ROOT);
    }

    /** This call takes its handle by value, which JNA's primitives cannot express. */
    static int openIpcHandle(Function open, long addressOut, byte[] handle, int flags) {
        if (handle.length != IPC_HANDLE_BYTES) {
            throw new MemoryException(MemoryException.Kind.FAILED, "an IPC handle has 64 bytes, not " + handle.length);
        }
        MemoryLayout struct = MemoryLayout.structLayout(MemoryLayout.sequenceLayout(IPC_HANDLE_BYTES, JAVA_BYTE));
        MethodHandle call = Linker.nativeLinker()
                .downcallHandle(
                        MemorySegment.ofAddress(Pointer.nativeValue(open)),
                        FunctionDescriptor.of(JAVA_INT, JAVA_LONG, struct, JAVA_INT));
        try (Arena arena = Arena.ofConfined()) {
            return (int) call.invokeExact(addressOut, arena.allocateFrom(JAVA_BYTE, handle), flags);
        } catch (Throwable e) {
            throw new IllegalStateException(e);
        }
    }
}
