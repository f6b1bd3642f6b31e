package io.kvferry.api;

import static io.kvferry.pool.Problem.require;

import io.kvferry.api.UnixSocket.Packet;
import io.kvferry.memory.CudaDevice;
import io.kvferry.memory.Segment;
import io.kvferry.pool.Code;
import io.kvferry.pool.Pool;
import io.kvferry.pool.Problem;
import io.kvferry.transfer.Failure;
import io.kvferry.transfer.PoolKeeper;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import tools.jackson.databind.json.JsonMapper;

/**
 * One connection to the attach socket, which is the life of one pool. Its last packet says that the pool's transfers
 * have drained and its memory is unmapped. The end of the stream does not: a killed process can lose its sockets before
 * its GPU and NICs have stopped. For that case the engine gets a pidfd.
 */
final class Attachment implements Runnable {
    private static final Logger log = LoggerFactory.getLogger(Attachment.class);

    private static final int MAX_LINES = 2;

    private final UnixSocket socket;
    private final boolean wantsDmabufs;
    private final PoolKeeper keeper;
    private final JsonMapper json;
    private final EngineMemory memory = new EngineMemory(CudaDevice::withUuid);
    private final Lender lender;
    private final Deed deed;
    private final LineCalls calls;
    private final List<Line> lines = new ArrayList<>();
    private boolean greeted;
    private @Nullable Pool attached;

    Attachment(UnixSocket socket, boolean wantsDmabufs, PoolKeeper keeper, Lender lender, LineCalls calls) {
        this.lender = lender;
        deed = lender.newDeed();
        this.socket = socket;
        this.calls = calls;
        json = calls.json();
        this.wantsDmabufs = wantsDmabufs;
        this.keeper = keeper;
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

    /** A refusal ends the connection, unless that would cost the engine a pool that it has. */
    private void converse() throws IOException {
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment buffer = arena.allocate(UnixSocket.MAX_PACKET_BYTES);
            while (socket.receive(buffer).orElse(null) instanceof Packet packet) {
                try (packet) {
                    requireTrustedUser();
                    reply(read(packet), packet);
                } catch (RuntimeException e) {
                    refuse(JsonProblems.ofMessage(e));
                    if (attached == null) {
                        return;
                    }
                }
            }
        }
    }

    private void reply(AttachMessage message, Packet packet) throws IOException {
        byte[] answer = json.writeValueAsBytes(answer(message, packet));
        if (message instanceof AttachMessage.Hello) {
            socket.sendWithOwnPidfd(answer);
        } else {
            socket.send(answer);
        }
    }

    /** Answers before the engine has asked, so that one which never does holds nothing. */
    void turnAway(Problem problem) {
        try (socket) {
            refuse(problem);
        } catch (IOException e) {
            log.debug("An engine left before it was turned away: {}", e.getMessage());
        }
    }

    private void refuse(Problem problem) throws IOException {
        log.warn("An engine's message was refused with {}", problem.code());
        socket.send(json.writeValueAsBytes(Map.of("error", new Failure(problem.code(), problem.detail()))));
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
        AttachMessage message = json.readerFor(AttachMessage.class).readValue(packet.toArray());
        require(message != null, "a message must be an object");
        return message;
    }

    private Object answer(AttachMessage message, Packet packet) throws IOException {
        require(greeted != (message instanceof AttachMessage.Hello), "hello comes first, and once");
        boolean isForNewPool = message instanceof AttachMessage.NewSegment || message instanceof AttachMessage.NewPool;
        require(attached == null || !isForNewPool, "a connection carries one pool");
        switch (message) {
            case AttachMessage.Hello(int version) -> {
                require(
                        version >= AttachMessage.VERSION,
                        "attach protocol %s is too old: this sidecar speaks %s. Upgrade the client"
                                .formatted(version, AttachMessage.VERSION));
                greeted = true;
                return Map.of(
                        "version",
                        AttachMessage.VERSION,
                        "node_id",
                        calls.node().id(),
                        "wants_dmabufs",
                        wantsDmabufs,
                        "line_bytes",
                        Line.MAX_PACKET_BYTES);
            }
            case AttachMessage.OfMemory part -> {
                memory.take(part, packet.fd());
                deed.add(part, packet);
            }
            case AttachMessage.NewPool(String name, PoolRequest pool) -> {
                attached = keeper.attach(name, pool.toAttach(), memory.segments());
                lender.offer(attached, deed);
                return PoolStatus.of(attached);
            }
            case AttachMessage.NewLine _ -> {
                require(
                        attached != null && lines.size() < MAX_LINES,
                        "up to %s lines follow a pool".formatted(MAX_LINES));
                lines.add(new Line(UnixSocket.copyOf(EngineMemory.requireFd(packet.fd())), calls));
            }
            case AttachMessage.Grow(Map<String, Integer> blocks) -> {
                if (attached == null) {
                    throw new Problem(Code.INVALID_REQUEST, "there is no pool to grow yet");
                }
                keeper.grow(attached, blocks);
                return PoolStatus.of(attached);
            }
        }
        return Map.of();
    }

    private void letGo() {
        if (attached == null) {
            deed.close();
            Segment.closeAll(memory.segments());
            return;
        }
        CompletableFuture<Void> detached = keeper.detach(attached);
        lender.recall(attached, deed);
        detached.join();
        lines.forEach(Line::hangUp);
        try {
            socket.send(json.writeValueAsBytes(Map.of("released", true)));
        } catch (IOException e) {
            log.debug("An engine left before its pool was released: {}", e.getMessage());
        }
    }
}
