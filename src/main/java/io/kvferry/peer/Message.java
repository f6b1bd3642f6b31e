package io.kvferry.peer;

import com.fasterxml.jackson.annotation.JsonTypeInfo;
import io.kvferry.layout.Layout;
import io.kvferry.layout.Shard;
import io.kvferry.layout.TokenRange;
import java.util.List;
import java.util.Optional;

/**
 * What two nodes say to each other, as JSON whose {@code type} is the record's name. The decode side dials and asks;
 * each of its conversations has an {@code exchange} number that the replies repeat.
 */
@JsonTypeInfo(use = JsonTypeInfo.Id.SIMPLE_NAME, property = "type")
public sealed interface Message {
    record Hello(int oldestVersion, int newestVersion, String nonce) implements Message {}

    record Welcome(int version, String nodeId, String nonce, String proof) implements Message {}

    record Proof(String proof) implements Message {}

    record Ping() implements Message {}

    record OfferRef(String poolAddress, String offerId) {
        /** As callers write it. */
        public String source() {
            return poolAddress + "/" + offerId;
        }
    }

    /** One of the {@code count} pulls that will read an offer. */
    record Reader(int index, int count) {}

    /**
     * Leave to send chunks to these endpoints, or failing them to the spares. A chunk without the ticket of a running
     * pull is dropped.
     */
    record Grant(String ticket, List<String> endpoints, Optional<List<String>> spares) {}

    /** The endpoints with which a pull would read, on the direct path. */
    record Initiators(String fabric, List<String> endpoints) {}

    /** Part of a pool's segment, as one NIC knows it. Only that NIC believes the address and the key. */
    record Stretch(int segment, long offsetBytes, long sizeBytes, long address, long key) {}

    /** An offer's blocks from its first token on, and where they can be read. */
    record Exposure(List<Integer> blocks, List<Outlet> outlets) {
        public record Outlet(String address, List<Stretch> regions) {}
    }

    /** What the source can do. Without an exposure, {@code obstacle} says why. */
    record Reach(String provider, Optional<Exposure> exposure, String obstacle) {}

    sealed interface Request extends Message {
        long exchange();
    }

    /** Starts a read, which waits for the offer to exist. The lease does not lapse while a read is open. */
    record Open(long exchange, OfferRef offer, Optional<Initiators> initiators) implements Request {}

    /** The arguments of the plan, and where to send its chunks. */
    record Send(long exchange, Layout target, List<Shard> share, TokenRange tokens, int chunkBytes, Grant grant)
            implements Request {}

    /** Names an endpoint that has replaced one of the initiators. */
    record Introduce(long exchange, String endpoint) implements Request {}

    /** Asks, after the last byte has landed, whether the offer has been held all along. */
    record Confirm(long exchange) implements Request {}

    /** Ends a read that does not count towards the offer's release. */
    record Abandon(long exchange) implements Request {}

    /** Ends the read, if there is one, and counts the reader as finished. */
    record Release(long exchange, OfferRef offer, Reader reader) implements Request {}

    record Renew(long exchange, OfferRef offer, int leaseMs) implements Request {}

    sealed interface Reply extends Message {
        long exchange();
    }

    /** A pool that cannot be packed has a {@code maxChunkBytes} of 0. */
    record Opened(long exchange, Layout layout, TokenRange tokens, int maxChunkBytes, Optional<Reach> reach)
            implements Reply {}

    record Introduced(long exchange, String endpoint) implements Reply {}

    /** Answers {@link Confirm}, {@link Release} and {@link Renew}. */
    record Agreed(long exchange) implements Reply {}

    /** Ends an exchange, at any point in it. */
    record Refused(long exchange, String code, String detail) implements Reply {}
}
