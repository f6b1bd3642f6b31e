package io.kvferry.memory;

import com.sun.jna.Native;
import com.sun.jna.Platform;
import java.lang.foreign.MemorySegment;

/** The C library's calls for mapping memory. The constants are the same on x86-64 and arm64. */
final class Libc {
    static final int PROT_NONE = 0;
    static final int PROT_READ_WRITE = 0x3;
    static final int MAP_SHARED = 0x1;
    static final int MAP_PRIVATE_ANONYMOUS = 0x22;
    static final long MAP_FAILED = -1;
    static final int MADV_DONTNEED = 4;
    static final int MADV_HUGEPAGE = 14;
    static final int MADV_POPULATE_READ = 22;
    static final int SEEK_END = 2;
    static final int F_DUPFD_CLOEXEC = 1030;
    static final int AT_EMPTY_PATH = 0x1000;
    static final int STATX_SIZE = 0x200;
    static final int STATX_BYTES = 256;
    static final int STATX_SIZE_OFFSET = 40;

    static {
        Native.register(Platform.C_LIBRARY_NAME);
    }

    private Libc() {}

    static String lastError() {
        return text(strerror(Native.getLastError()));
    }

    static String text(long address) {
        return MemorySegment.ofAddress(address).reinterpret(Integer.MAX_VALUE).getString(0);
    }

    static native long mmap(long address, long length, int protection, int flags, int fd, long offset);

    static native int munmap(long address, long length);

    static native int madvise(long address, long length, int advice);

    static native int statx(int fd, long path, int flags, int mask, long result);

    static native int fcntl(int fd, int command, int argument);

    static native long lseek(int fd, long offset, int whence);

    static native int close(int fd);

    static native int getpagesize();

    private static native long strerror(int error);
}
