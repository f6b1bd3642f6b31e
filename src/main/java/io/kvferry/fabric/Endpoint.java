package io.kvferry.fabric;

import java.lang.foreign.MemorySegment;

/**
 * Sends and receives whole messages, reliably. It opens no memory to remote access. One thread owns it; others may only
 * {@link #wake} it.
 */
public interface Endpoint extends AutoCloseable {
    /** Each posted buffer comes back exactly once, under the tag it was posted with. */
    interface Completions {
        /** The length means something only for a receive. */
        void onCompleted(int tag, int lengthBytes);

        void onFailed(int tag, String cause);
    }

    /** The text by which another endpoint can {@linkplain #resolve find} this one. */
    String address();

    /** Returns the number that {@link #trySend} takes for an address. */
    long resolve(String address);

    /** False means not yet: the queue is full or the connection is not up, which for a dead peer lasts for ever. */
    boolean trySend(MemorySegment message, long peer, int tag);

    void receive(MemorySegment buffer, int tag);

    /** Moves bytes, and returns how many completions it delivered. */
    int poll(Completions completions);

    /** Sleeps until a poll may have work, {@link #wake} is called, or the time is up. */
    void await(int timeoutMs);

    void wake();

    /** Gives up all posted buffers, without completions. Nothing else can recall one. */
    @Override
    void close();
}
