package io.kvferry.path;

import io.kvferry.fabric.Endpoint;

/** From one rail to one of a source's outlets: how much work it has, and for how long it has been silent. */
final class ReadRoute {
    private static final long UNRESOLVED = -1;
    /** Enough to fill a 400 Gb/s link, and little enough to drain at once and leave room for other peers. */
    private static final int MAX_BATCHES = 8;

    final String address;
    final Suspicion suspicion = new Suspicion();
    private long peer = UNRESOLVED;
    private int batches;
    private int readsInFlight;
    private boolean isAwaited;
    private long silentSinceNs;
    private long lastTriedNs;

    ReadRoute(String address) {
        this.address = address;
    }

    boolean hasRoom() {
        return batches < MAX_BATCHES;
    }

    /** Whether its one batch, if it has one, could leave without waiting for anything. */
    boolean isIdle() {
        return batches <= 1 && readsInFlight == 0;
    }

    void onBatchTaken() {
        batches++;
    }

    void onBatchSettled() {
        batches--;
    }

    /** Posts as much of the batch as the endpoint takes. */
    int post(Batch batch, Endpoint endpoint, long nowNs) {
        // A route that refused work and was then left alone has not been silent meanwhile.
        if (!isAwaited || (readsInFlight == 0 && nowNs - lastTriedNs > Suspicion.REST_NS)) {
            isAwaited = true;
            silentSinceNs = nowNs;
        }
        lastTriedNs = nowNs;
        peer = peer == UNRESOLVED ? endpoint.resolve(address) : peer;
        int posted = endpoint.tryRead(batch.reads, batch.posted, peer, batch.tag);
        readsInFlight += posted;
        return posted;
    }

    void onReadCompleted(long nowNs) {
        silentSinceNs = nowNs;
        isAwaited = --readsInFlight > 0;
    }

    /** It has reads in flight, or is being offered some, and has shown no life. */
    boolean isStalled(long nowNs) {
        return isAwaited && (readsInFlight > 0 ? nowNs : lastTriedNs) - silentSinceNs > Suspicion.STALL_NS;
    }

    void startOver() {
        isAwaited = false;
    }

    void onEndpointReplaced() {
        peer = UNRESOLVED;
        readsInFlight = 0;
        startOver();
    }
}
