package io.kvferry.pool;

import java.util.concurrent.CompletableFuture;

/** Counts who is using something, so that its owner can shut newcomers out and learn when the last has left. */
public final class Gate {
    private final CompletableFuture<Void> empty = new CompletableFuture<>();
    private int inside;
    private volatile boolean closed;

    public synchronized boolean tryEnter() {
        if (!closed) {
            inside++;
        }
        return !closed;
    }

    public void leave() {
        boolean wasLast;
        synchronized (this) {
            wasLast = --inside == 0 && closed;
        }
        if (wasLast) {
            empty.complete(null);
        }
    }

    public boolean isClosed() {
        return closed;
    }

    /** The result completes on the thread of whoever leaves last. */
    public CompletableFuture<Void> close() {
        boolean isEmpty;
        synchronized (this) {
            closed = true;
            isEmpty = inside == 0;
        }
        if (isEmpty) {
            empty.complete(null);
        }
        return empty;
    }
}
