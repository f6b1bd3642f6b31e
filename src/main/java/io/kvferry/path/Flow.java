package io.kvferry.path;

import java.util.concurrent.CompletableFuture;

/** One end of a transfer under way. Its owner must stop it once, however it ends. */
public interface Flow {
    /** Called on the path's threads, and perhaps after the flow was stopped. */
    interface Listener {
        /** Only the target hears this: every byte is in its blocks. */
        default void onArrived() {}

        void onFailed(Throwable cause);
    }

    long copiedBytes();

    /** Completes, on any thread, once this flow can never again touch its blocks. It waits for no peer. */
    CompletableFuture<Void> stop();
}
