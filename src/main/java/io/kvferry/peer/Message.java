package io.kvferry.peer;

import com.fasterxml.jackson.annotation.JsonTypeInfo;
import io.kvferry.layout.GroupLayout;
import io.kvferry.layout.PoolLayout;
import io.kvferry.layout.Readiness;
import io.kvferry.layout.Shard;
import io.kvferry.layout.Slice;
import io.kvferry.layout.TokenRange;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * What two nodes say to each other, as JSON whose {@code type} is the record's name. The decode side dials and asks;
 * each of its conversations has an {@code exchange} number that the replies repeat.
 */
@JsonTypeInfo(use = JsonTypeInfo.Id.SIMPLE_NAME, property = "type")
public sealed interface Message {
    record Hello(int oldestVersion, int newestVersion, String nonce) implements Message {}

    record Welcome(int version, String nodeId, String nonce, String proof) implements Message {}

    /** Ends the handshake. Either end sends another when its tokens change. */
    record Proof(String proof) implements Message {}

    record Ping() implements Message {}

    record OfferRef(String poolId, String offerId) {}

    /** One of the {@code count} pulls that will read an offer. */
    record Reader(int index, int count) {}

    /**
     * Leave to send chunks to these endpoints, or failing them to the spares. A chunk without the ticket of a running
     * pull is dropped.
     *
     * @param firstTile all before it have arrived
     * @param checked whether chunks need their CRC32C
     */
    record Grant(String ticket, long firstTile, boolean checked, List<String> endpoints, List<String> spares) {}

    /** The endpoints with which a pull would read, on the direct path. */
    record Initiators(String fabric, List<String> endpoints) {}

    /** Part of a group's segment, as one NIC knows it. Only that NIC believes the address and the key. */
    record Stretch(int segment, long offsetBytes, long sizeBytes, long address, long key) {}

    /**
     * One group of a source's pool. One that cannot be packed has a {@code maxChunkBytes} of 0.
     *
     * @param regionsByNic none, where it has no direct path
     */
    record GroupSketch(GroupLayout layout, int maxChunkBytes, List<List<Stretch>> regionsByNic) {}

    /** All that a reader needs to know of a source's pool. It changes only with its revision. */
    record Sketch(int revision, String provider, Map<String, GroupSketch> groups) {
        public static final int NO_REVISION = -1;
    }

    /** Where one of a group's NICs serves reads. */
    record Outlet(int nic, String address) {}

    /** How a group can be read directly. With no outlets, {@code obstacle} says why not. */
    record Reach(List<Outlet> outlets, String obstacle) {}

    /**
     * What an offer has in one group.
     *
     * @param tokens the least that the range will come to
     * @param newBlocks for the direct and mapped paths, the ids that the reader has not been told yet
     */
    @SuppressWarnings("ArrayRecordComponent") // There can be half a million, and these are never compared.
    record Holding(TokenRange tokens, Readiness ready, int blocks, int[] newBlocks, Reach reach) {}

    sealed interface Request extends Message {
        long exchange();
    }

    /**
     * Starts a read, which waits for the offer to exist. The lease does not lapse while a read is open.
     *
     * @param knownRevision of the sketch that the reader has of the offer's pool
     * @param initiators by group
     * @param mapped whether the reader has mapped the offer's pool, and so needs its block ids
     */
    record Open(
            long exchange,
            OfferRef offer,
            String targetPool,
            int knownRevision,
            Map<String, Initiators> initiators,
            Optional<Boolean> mapped,
            Optional<String> traceparent)
            implements Request {}

    /**
     * The arguments of one plan.
     *
     * @param haul numbers the read's slices; all before {@code oldestHaul} have landed
     * @param target only for a source that does not know it yet
     */
    record Order(
            int haul,
            int oldestHaul,
            Optional<PoolLayout> target,
            String group,
            String section,
            List<Shard> share,
            Slice slice,
            int chunkBytes) {}

    record Send(long exchange, Order order, Grant grant) implements Request {}

    /** Asks for the CRC32C of a slice that was read directly. */
    record Audit(long exchange, Order order) implements Request {}

    /** Names an endpoint that has replaced one of a group's initiators. */
    record Introduce(long exchange, String group, String endpoint) implements Request {}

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

    /**
     * Answers {@link Open}, and comes again each time that the offer grows.
     *
     * @param pool only for a reader that does not have this revision
     */
    record Offered(
            long exchange, Optional<Sketch> pool, boolean knowsTarget, Map<String, Holding> groups, boolean complete)
            implements Reply {}

    record Audited(long exchange, int haul, int crc) implements Reply {}

    record Introduced(long exchange, String group, String endpoint) implements Reply {}

    /** Answers {@link Confirm}, {@link Release} and {@link Renew}. */
    record Agreed(long exchange) implements Reply {}

    /** Ends an exchange, at any point in it. */
    record Refused(long exchange, String code, String detail) implements Reply {}
}
