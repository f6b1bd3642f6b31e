package io.kvferry.memory;

import static io.kvferry.memory.MemoryException.Kind.FAILED;

/** The part of a dmabuf that holds some of a segment. While its descriptor is open, the VRAM cannot be freed. */
public record Dmabuf(int fd, long offsetBytes, long sizeBytes) {
    static Dmabuf copyOf(int fd, long offsetBytes, long sizeBytes) {
        int copy = Libc.fcntl(fd, Libc.F_DUPFD_CLOEXEC, 0);
        if (copy < 0) {
            throw new MemoryException(FAILED, "cannot keep a dmabuf's descriptor: " + Libc.lastError());
        }
        return taking(copy, offsetBytes, sizeBytes);
    }

    /** An export that covers only the first chunk of a VMM range is a known fault, which would show much later. */
    static Dmabuf taking(int fd, long offsetBytes, long sizeBytes) {
        long wholeBytes = Libc.lseek(fd, 0, Libc.SEEK_END);
        if (offsetBytes < 0 || wholeBytes < 0 || sizeBytes > wholeBytes - offsetBytes) {
            Libc.close(fd);
            throw new MemoryException(
                    FAILED,
                    wholeBytes < 0
                            ? "the descriptor is not a dmabuf"
                            : "%s bytes at offset %s do not fit a dmabuf of %s bytes"
                                    .formatted(sizeBytes, offsetBytes, wholeBytes));
        }
        return new Dmabuf(fd, offsetBytes, sizeBytes);
    }

    void close() {
        Libc.close(fd);
    }
}
