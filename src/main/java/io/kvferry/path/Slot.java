package io.kvferry.path;

import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteOrder;
import java.util.UUID;

/**
 * Room for one message in a lane's staging area: a header, then a packed chunk. The header's ticket is drawn anew for
 * each flow, so it is both the message's credential and its generation: a late or foreign chunk matches nothing.
 */
record Slot(int tag, long offsetBytes, MemorySegment bytes, long descriptor) {
    /** A cache line, so that the payload stays aligned. */
    static final int HEADER_BYTES = 64;

    static final int PAYLOAD_BYTES = 1 << 20;
    static final int SIZE_BYTES = HEADER_BYTES + PAYLOAD_BYTES;

    private static final ValueLayout.OfLong FIELD = ValueLayout.JAVA_LONG.withOrder(ByteOrder.LITTLE_ENDIAN);

    static Slot at(int tag, int index, MemorySegment staging, long descriptor) {
        long offsetBytes = (long) index * SIZE_BYTES;
        return new Slot(tag, offsetBytes, staging.asSlice(offsetBytes, SIZE_BYTES), descriptor);
    }

    long payloadOffsetBytes() {
        return offsetBytes + HEADER_BYTES;
    }

    /** Writes the header, and returns the whole message. */
    MemorySegment seal(UUID ticket, int sequence, long firstTile, int payloadBytes) {
        bytes.setAtIndex(FIELD, 0, ticket.getMostSignificantBits());
        bytes.setAtIndex(FIELD, 1, ticket.getLeastSignificantBits());
        bytes.setAtIndex(FIELD, 2, sequence);
        bytes.setAtIndex(FIELD, 3, firstTile);
        return bytes.asSlice(0, HEADER_BYTES + payloadBytes);
    }

    UUID ticket() {
        return new UUID(bytes.getAtIndex(FIELD, 0), bytes.getAtIndex(FIELD, 1));
    }

    int sequence() {
        return (int) bytes.getAtIndex(FIELD, 2);
    }

    long firstTile() {
        return bytes.getAtIndex(FIELD, 3);
    }
}
