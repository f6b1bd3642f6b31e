package io.kvferry.path;

import io.kvferry.fabric.ReadList;
import io.kvferry.layout.Fragments;
import io.kvferry.peer.Message.Stretch;

/** Consecutive fragments of one flow, on one route. They count as moved only once all of their reads have completed. */
final class Batch implements Fragments.Sink {
    static final int MAX_FRAGMENTS = 64;
    static final int ENOUGH_BYTES = 1 << 20;

    final int tag;
    final ReadList reads;
    final DirectFlow flow;
    final ReadRoute route;
    private final RegionMap local;
    private final RegionMap remote;

    DirectFlow.Range fragments = new DirectFlow.Range(0, 0);
    long sizeBytes;
    int posted;
    int completed;
    /** When its flow was first seen to be over. */
    long overSinceNs = Long.MAX_VALUE;

    Batch(int tag, ReadList reads, DirectFlow flow, ReadRoute route, RegionMap local, RegionMap remote) {
        this.tag = tag;
        this.reads = reads;
        this.flow = flow;
        this.route = route;
        this.local = local;
        this.remote = remote;
        reads.clear();
    }

    /** A read cannot leave its region, at either end. */
    @Override
    public void fragment(int fromSegment, long fromBytes, int toSegment, long toBytes, long bytes) {
        sizeBytes += bytes;
        for (long done = 0; done < bytes; ) {
            Stretch from = remote.at(fromSegment, fromBytes + done);
            Stretch to = local.at(toSegment, toBytes + done);
            long intoFrom = fromBytes + done - from.offsetBytes();
            long intoTo = toBytes + done - to.offsetBytes();
            long length = Math.min(bytes - done, Math.min(from.sizeBytes() - intoFrom, to.sizeBytes() - intoTo));
            reads.add(to.address() + intoTo, to.key(), from.address() + intoFrom, from.key(), length);
            done += length;
        }
    }

    boolean isPosted() {
        return posted == reads.size();
    }

    int inFlight() {
        return posted - completed;
    }
}
