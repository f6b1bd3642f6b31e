package io.kvferry.api;

import static io.kvferry.pool.Problem.require;

import io.kvferry.api.PoolBodies.PoolStatus;
import io.kvferry.api.UnixSocket.Packet;
import io.kvferry.memory.ChunkedRange;
import io.kvferry.memory.CudaDevice;
import io.kvferry.memory.Host;
import io.kvferry.memory.Segment;
import io.kvferry.pool.Code;
import io.kvferry.pool.Pool;
import io.kvferry.pool.Problem;
import io.kvferry.transfer.Failure;
import io.kvferry.transfer.PoolKeeper;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import tools.jackson.core.JacksonException;
import tools.jackson.databind.DeserializationFeature;
import tools.jackson.databind.json.JsonMapper;

/**
 * One connection to the attach socket, which is the life of one pool. This end closes only after the pool's transfers
 * have drained and its memory is unmapped, so an engine that sees the end of the stream may reuse every block.
 */
final class Attachment implements Runnable {
    private static final Logger log = LoggerFactory.getLogger(Attachment.class);
    private static final int MAX_SEGMENTS = 1024;

    private final UnixSocket socket;
    private final String nodeId;
    private final PoolKeeper keeper;
    private final JsonMapper json;
    private final List<Segment> segments = new ArrayList<>();
    private boolean greeted;
    private @Nullable ChunkedRange unfilled;
    private @Nullable Pool pool;

    Attachment(UnixSocket socket, String nodeId, PoolKeeper keeper, JsonMapper json) {
        this.socket = socket;
        this.nodeId = nodeId;
        this.keeper = keeper;
        this.json = json;
    }

    @Override
    public void run() {
        try (socket) {
            try {
                converse();
            } catch (IOException e) {
                log.info("An engine's connection broke: {}", e.getMessage());
            } finally {
                letGo();
            }
        }
    }

    private void converse() throws IOException {
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment buffer = arena.allocate(UnixSocket.MAX_PACKET_BYTES);
            while (socket.receive(buffer).orElse(null) instanceof Packet packet) {
                try (packet) {
                    requireTrustedUser();
                    socket.send(json.writeValueAsBytes(answer(read(packet), packet.fd())));
                }
            }
        } catch (RuntimeException e) {
            Problem problem = e instanceof JacksonException badJson ? JsonProblems.of(badJson) : Problem.of(e);
            log.warn("An engine's pool was refused with {}", problem.code());
            socket.send(json.writeValueAsBytes(Map.of("error", new Failure(problem.code(), problem.detail()))));
        }
    }

    private void requireTrustedUser() throws IOException {
        long uid = socket.peerUid();
        if (uid != 0 && uid != UnixSocket.ownUid()) {
            throw new Problem(
                    Code.FORBIDDEN,
                    "user %s may not attach to a sidecar of user %s".formatted(uid, UnixSocket.ownUid()));
        }
    }

    private AttachMessage read(Packet packet) {
        AttachMessage message = json.readerFor(AttachMessage.class)
                .with(DeserializationFeature.FAIL_ON_NULL_CREATOR_PROPERTIES)
                .with(DeserializationFeature.FAIL_ON_MISSING_CREATOR_PROPERTIES)
                .readValue(packet.bytes().toArray(ValueLayout.JAVA_BYTE));
        require(message != null, "a message must be an object");
        return message;
    }

    private Object answer(AttachMessage message, int fd) {
        require(greeted != (message instanceof AttachMessage.Hello), "hello comes first, and once");
        require(pool == null, "a connection carries one pool");
        require(
                (unfilled != null) == (message instanceof AttachMessage.CudaVmmChunk),
                "chunks must fill their segment");
        switch (message) {
            case AttachMessage.Hello(int version) -> {
                require(version >= AttachMessage.VERSION, "attach protocol %s is too old".formatted(version));
                greeted = true;
                return Map.of("version", AttachMessage.VERSION, "node_id", nodeId);
            }
            case AttachMessage.HostSegment(long offsetBytes, long sizeBytes) ->
                add(Host.MEMORY.map(requireFd(fd), offsetBytes, sizeBytes));
            case AttachMessage.CudaIpcSegment ipc -> {
                require(ipc.handle().matches("[A-Za-z0-9+/]{86}=="), "an IPC handle is 64 bytes in base64");
                add(CudaDevice.withUuid(ipc.gpu()).open(Base64.getDecoder().decode(ipc.handle())));
            }
            case AttachMessage.CudaVmmSegment vmm -> {
                unfilled = CudaDevice.withUuid(vmm.gpu()).reserve(vmm.sizeBytes());
                add(unfilled.segment());
            }
            case AttachMessage.CudaVmmChunk(long sizeBytes) -> appendChunk(requireFd(fd), sizeBytes);
            case AttachMessage.NewPool request -> {
                List<Long> segmentBytes =
                        segments.stream().map(Segment::sizeBytes).toList();
                pool = keeper.attach(request.name(), request.layout().fittedTo(segmentBytes), segments);
                return PoolStatus.of(pool);
            }
        }
        return Map.of();
    }

    private void add(Segment segment) {
        segments.add(segment);
        require(segments.size() <= MAX_SEGMENTS, "a pool has at most %s segments".formatted(MAX_SEGMENTS));
        require(segment.device().equals(segments.getFirst().device()), "a pool's segments must be on one device");
    }

    private void appendChunk(int fd, long sizeBytes) {
        if (unfilled instanceof ChunkedRange range) {
            range.append(fd, sizeBytes);
            unfilled = range.unmappedBytes() == 0 ? null : range;
        }
    }

    private void letGo() {
        if (pool == null) {
            Segment.closeAll(segments);
        } else {
            keeper.detach(pool).join();
        }
    }

    private static int requireFd(int fd) {
        require(fd != Packet.NO_FD, "this message needs a file descriptor, and none arrived");
        return fd;
    }
}
