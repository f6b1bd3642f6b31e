package io.kvferry.fabric;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/** RDMA reads, laid out as the shim takes them, so that one call posts many. It is filled again and again. */
public final class ReadList {
    private static final int FIELDS = 5;

    private MemorySegment entries = allocate(64);
    private int size;

    public void add(long localAddress, long descriptor, long remoteAddress, long key, long lengthBytes) {
        if (offsetBytesOf(size) == entries.byteSize()) {
            entries = allocate(2 * size).copyFrom(entries);
        }
        long at = (long) FIELDS * size++;
        entries.setAtIndex(JAVA_LONG, at, localAddress);
        entries.setAtIndex(JAVA_LONG, at + 1, descriptor);
        entries.setAtIndex(JAVA_LONG, at + 2, remoteAddress);
        entries.setAtIndex(JAVA_LONG, at + 3, key);
        entries.setAtIndex(JAVA_LONG, at + 4, lengthBytes);
    }

    public int size() {
        return size;
    }

    public void clear() {
        size = 0;
    }

    long addressOf(int index) {
        return entries.address() + offsetBytesOf(index);
    }

    private static long offsetBytesOf(int index) {
        return (long) index * FIELDS * Long.BYTES;
    }

    private static MemorySegment allocate(int capacity) {
        return Arena.ofAuto().allocate(offsetBytesOf(capacity), Long.BYTES);
    }
}
