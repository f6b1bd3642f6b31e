package io.kvferry.api;

import io.kvferry.api.UnixSocket.Packet;
import io.kvferry.peer.BoundedJson;
import io.kvferry.peer.ClusterKey;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Map;
import tools.jackson.databind.DeserializationFeature;
import tools.jackson.databind.PropertyNamingStrategies;
import tools.jackson.databind.json.JsonMapper;

/**
 * One connection between a lender and a borrower, at either end. Each proves that it has the token by signing the
 * other's nonce, since any process on the host can reach an abstract socket, or take the name of another host's.
 */
final class LoanTalk implements AutoCloseable {
    record Greeting(String nonce) {}

    record Request(String poolId, String nonce, String proof) {}

    /**
     * As many packets of the engine's follow. With a refusal, none do.
     *
     * @param segmentsByGroup in the order in which each group's layout counts them
     */
    record Terms(String proof, String refusal, int revision, Map<String, List<Integer>> segmentsByGroup, int packets) {}

    enum Role {
        LENDER,
        BORROWER
    }

    /** Unknown fields are ignored, so that a newer release can add some. */
    private static final JsonMapper JSON = BoundedJson.mapper(1 << 17, 4096)
            .propertyNamingStrategy(PropertyNamingStrategies.SNAKE_CASE)
            .enable(DeserializationFeature.FAIL_ON_NULL_CREATOR_PROPERTIES)
            .build();

    private final UnixSocket socket;
    private final ClusterKey key;
    private final Arena arena = Arena.ofConfined();
    private final MemorySegment buffer = arena.allocate(UnixSocket.MAX_PACKET_BYTES);

    LoanTalk(UnixSocket socket, ClusterKey key) {
        this.socket = socket;
        this.key = key;
    }

    static String socketNameOf(String nodeId) {
        return "\0kvferry-loans-1-" + nodeId;
    }

    void requireSameUser() throws IOException {
        if (socket.peerUid() != UnixSocket.ownUid()) {
            throw new IOException("the two nodes run as different users");
        }
    }

    String proofOf(Role own, String poolId, String othersNonce) {
        return key.sign(own.name(), poolId + " " + othersNonce);
    }

    void requireProof(Role other, String poolId, String ownNonce, String proof) throws IOException {
        if (!key.verifies(other.name(), poolId + " " + ownNonce, proof)) {
            throw new IOException("the other end did not prove that it has the token");
        }
    }

    void say(Record message) throws IOException {
        socket.send(JSON.writeValueAsBytes(message));
    }

    <T> T hear(Class<T> type) throws IOException {
        try (Packet packet = nextPacket()) {
            return read(packet, type);
        }
    }

    Packet nextPacket() throws IOException {
        return socket.receive(buffer).orElseThrow(() -> new IOException("the other end hung up"));
    }

    static <T> T read(Packet packet, Class<T> type) throws IOException {
        T message = JSON.readValue(packet.toArray(), type);
        if (message == null) {
            throw new IOException("a message must be an object");
        }
        return message;
    }

    /** Neither end says more once the loan is made. */
    void awaitEnd() throws IOException {
        socket.receive(buffer).ifPresent(Packet::close);
    }

    @Override
    public void close() {
        arena.close();
        socket.close();
    }
}
