package io.kvferry.path;

import io.kvferry.peer.Message.Grant;
import java.util.concurrent.CompletableFuture;

/** Keeps a flow's latest grant, and how it ended. */
class RecordingListener implements Flow.Listener {
    final CompletableFuture<Void> outcome = new CompletableFuture<>();
    Grant granted;

    @Override
    public void onGrant(Grant given) {
        granted = given;
    }

    @Override
    public void onArrived() {
        outcome.complete(null);
    }

    @Override
    public void onFailed(Throwable cause) {
        outcome.completeExceptionally(cause);
    }
}
