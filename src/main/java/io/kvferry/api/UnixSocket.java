package io.kvferry.api;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.jna.LastErrorException;
import com.sun.jna.Native;
import com.sun.jna.Platform;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.Optional;
import java.util.function.LongSupplier;

/** A blocking SOCK_SEQPACKET socket. The JDK's Unix sockets cannot carry file descriptors. */
final class UnixSocket implements AutoCloseable {
    /** One message, and the descriptor that came with it, which closes with the packet. */
    record Packet(MemorySegment bytes, int fd) implements AutoCloseable {
        static final int NO_FD = -1;

        /** A copy that outlives the receiver's buffer, with a descriptor of its own. */
        Packet keep() throws IOException {
            int copy = fd == NO_FD ? NO_FD : duplicate(fd);
            return new Packet(MemorySegment.ofArray(toArray()), copy);
        }

        byte[] toArray() {
            return bytes.toArray(JAVA_BYTE);
        }

        @Override
        public void close() {
            if (fd != NO_FD) {
                Libc.close(fd);
            }
        }
    }

    static final int MAX_PACKET_BYTES = 512 << 10;
    private static final int MAX_PATH_BYTES = 107;
    private static final short AF_UNIX = 1;
    private static final int SOCK_SEQPACKET = 5;
    private static final int SOCK_CLOEXEC = 0x80000;
    private static final int SOL_SOCKET = 1;
    private static final int SO_PEERCRED = 17;
    private static final int SCM_RIGHTS = 1;
    private static final int SHUT_RD = 0;
    private static final int SHUT_WR = 1;
    private static final int F_DUPFD_CLOEXEC = 1030;
    private static final int MSG_TRUNC = 0x20;
    private static final int MSG_NOSIGNAL = 0x4000;
    private static final int MSG_CMSG_CLOEXEC = 0x40000000;
    private static final int EINTR = 4;
    private static final long SYS_PIDFD_OPEN = 434;
    /** A cmsghdr and one int, so the kernel itself closes any further descriptors. */
    private static final int CONTROL_BYTES = 20;

    private final int fd;
    private boolean closed;

    private UnixSocket(long fd) {
        this.fd = (int) fd;
    }

    /** The caller keeps the descriptor, which need not be a socket: then the first call on it fails. */
    static UnixSocket copyOf(int fd) throws IOException {
        return new UnixSocket(duplicate(fd));
    }

    private static int duplicate(int fd) throws IOException {
        return (int) call(() -> Libc.fcntl(fd, F_DUPFD_CLOEXEC, 0));
    }

    static long ownUid() {
        return Integer.toUnsignedLong(Libc.geteuid());
    }

    /** A name that starts with a zero is abstract: it has no file, and belongs to the network namespace. */
    static UnixSocket listen(String path) throws IOException {
        return open(path, (fd, address) -> {
            call(() -> Libc.bind(fd, address.address(), (int) address.byteSize()));
            call(() -> Libc.listen(fd, 64));
        });
    }

    static boolean hasListener(Path path) {
        try (UnixSocket _ = connect(path.toString())) {
            return true;
        } catch (IOException refused) {
            return false;
        }
    }

    static UnixSocket connect(String path) throws IOException {
        return open(path, (fd, address) -> call(() -> Libc.connect(fd, address.address(), (int) address.byteSize())));
    }

    private interface Opening {
        void run(int fd, MemorySegment address) throws IOException;
    }

    private static UnixSocket open(String path, Opening opening) throws IOException {
        UnixSocket socket = new UnixSocket(call(() -> Libc.socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)));
        try (Arena arena = Arena.ofConfined()) {
            opening.run(socket.fd, addressOf(path, arena));
            return socket;
        } catch (IOException e) {
            socket.close();
            throw e;
        }
    }

    private static MemorySegment addressOf(String path, Arena arena) throws IOException {
        if (path.getBytes(UTF_8).length > MAX_PATH_BYTES) {
            throw new IOException("the path is longer than %s bytes".formatted(MAX_PATH_BYTES));
        }
        MemorySegment address = arena.allocate(Short.BYTES + MAX_PATH_BYTES + 1, Short.BYTES);
        address.set(JAVA_SHORT, 0, AF_UNIX);
        address.setString(Short.BYTES, path);
        return address.asSlice(0, Short.BYTES + path.getBytes(UTF_8).length);
    }

    UnixSocket accept() throws IOException {
        return new UnixSocket(call(() -> Libc.accept4(fd, 0, 0, SOCK_CLOEXEC)));
    }

    long peerUid() throws IOException {
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment pidUidGid = arena.allocate(JAVA_INT, 3);
            MemorySegment length = arena.allocateFrom(JAVA_INT, (int) pidUidGid.byteSize());
            call(() -> Libc.getsockopt(fd, SOL_SOCKET, SO_PEERCRED, pidUidGid.address(), length.address()));
            return Integer.toUnsignedLong(pidUidGid.getAtIndex(JAVA_INT, 1));
        }
    }

    /** Returns nothing at the end of the stream. The packet's bytes lie in {@code buffer}. */
    Optional<Packet> receive(MemorySegment buffer) throws IOException {
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment iovec = arena.allocateFrom(JAVA_LONG, buffer.address(), buffer.byteSize());
            MemorySegment control = arena.allocate(CONTROL_BYTES, Long.BYTES);
            MemorySegment msghdr =
                    arena.allocateFrom(JAVA_LONG, 0, 0, iovec.address(), 1, control.address(), CONTROL_BYTES, 0);
            long lengthBytes = call(() -> Libc.recvmsg(fd, msghdr.address(), MSG_CMSG_CLOEXEC | MSG_TRUNC));
            int received = control.get(JAVA_LONG, 0) == CONTROL_BYTES ? control.get(JAVA_INT, 16) : Packet.NO_FD;
            Packet packet = new Packet(buffer.asSlice(0, Math.min(lengthBytes, buffer.byteSize())), received);
            if (lengthBytes > 0 && lengthBytes <= buffer.byteSize()) {
                return Optional.of(packet);
            }
            packet.close();
            if (lengthBytes > 0) {
                throw new IOException("a message is over the limit of %s bytes".formatted(buffer.byteSize()));
            }
            return Optional.empty();
        }
    }

    void send(byte[] message) throws IOException {
        send(message, Packet.NO_FD);
    }

    /** Adds a pidfd, which shows this process's exit in any PID namespace. Old kernels and some sandboxes have none. */
    void sendWithOwnPidfd(byte[] message) throws IOException {
        int pidfd = (int) Libc.syscall(SYS_PIDFD_OPEN, ProcessHandle.current().pid(), 0);
        try {
            send(message, pidfd);
        } finally {
            if (pidfd != Packet.NO_FD) {
                Libc.close(pidfd);
            }
        }
    }

    void send(byte[] message, int passedFd) throws IOException {
        try (Arena arena = Arena.ofConfined()) {
            long address = arena.allocateFrom(JAVA_BYTE, message).address();
            MemorySegment iovec = arena.allocateFrom(JAVA_LONG, address, message.length);
            MemorySegment control = arena.allocateFrom(JAVA_INT, CONTROL_BYTES, 0, SOL_SOCKET, SCM_RIGHTS, passedFd);
            long controlBytes = passedFd == Packet.NO_FD ? 0 : CONTROL_BYTES;
            MemorySegment msghdr =
                    arena.allocateFrom(JAVA_LONG, 0, 0, iovec.address(), 1, control.address(), controlBytes, 0);
            call(() -> Libc.sendmsg(fd, msghdr.address(), MSG_NOSIGNAL));
        }
    }

    /** Wakes a thread that is accepting or receiving. The other end does not see the end of the stream. */
    void stopReceiving() {
        shutDown(SHUT_RD);
    }

    /** Wakes a thread that is sending. The other end sees the end of the stream. */
    void stopSending() {
        shutDown(SHUT_WR);
    }

    private synchronized void shutDown(int how) {
        if (!closed) {
            Libc.shutdown(fd, how);
        }
    }

    @Override
    public synchronized void close() {
        if (!closed) {
            closed = true;
            Libc.close(fd);
        }
    }

    private static long call(LongSupplier systemCall) throws IOException {
        while (true) {
            try {
                return systemCall.getAsLong();
            } catch (LastErrorException e) {
                if (e.getErrorCode() != EINTR) {
                    throw new IOException(e.getMessage(), e);
                }
            }
        }
    }

    private static final class Libc {
        static {
            Native.register(Platform.C_LIBRARY_NAME);
        }

        static native int geteuid();

        static native long syscall(long number, long first, long second);

        static native int socket(int domain, int type, int protocol) throws LastErrorException;

        static native int bind(int fd, long address, int length) throws LastErrorException;

        static native int connect(int fd, long address, int length) throws LastErrorException;

        static native int listen(int fd, int backlog) throws LastErrorException;

        static native int accept4(int fd, long address, long length, int flags) throws LastErrorException;

        static native int getsockopt(int fd, int level, int name, long value, long length) throws LastErrorException;

        static native long recvmsg(int fd, long message, int flags) throws LastErrorException;

        static native long sendmsg(int fd, long message, int flags) throws LastErrorException;

        static native int fcntl(int fd, int command, int argument) throws LastErrorException;

        static native int shutdown(int fd, int how);

        static native int close(int fd);
    }
}
