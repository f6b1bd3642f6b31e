package io.kvferry.path;

import io.kvferry.layout.Fragments;
import io.kvferry.pool.Code;
import io.kvferry.pool.Gate;
import io.kvferry.pool.Group;
import io.kvferry.pool.Problem;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The target's end of a direct transfer; the source has none. Rails take batches of its fragments as they have room,
 * and give back those that they could not finish. Its crew's thread owns all but the {@link Flow} methods.
 */
final class DirectFlow implements Flow {
    record Range(long first, long end) {}

    /** One of the source's NICs. */
    record Remote(String address, RegionMap regions) {}

    final List<Remote> remotes;
    /** By rail. */
    final List<RegionMap> locals;

    private final Fragments fragments;
    private final Group group;
    private final Listener listener;
    private final @Nullable Consumer<String> fallback;
    private final Deque<Range> untaken = new ArrayDeque<>();
    /** Each batch is inside from when it is taken until no NIC can write for it any more. */
    private final Gate batches = new Gate();

    private final Set<String> introduced = ConcurrentHashMap.newKeySet();
    private final Set<String> beingIntroduced = new HashSet<>();
    private @Nullable Trouble trouble;
    private boolean failed;
    private volatile long copiedBytes;

    DirectFlow(
            Fragments fragments,
            Group group,
            List<RegionMap> locals,
            List<Remote> remotes,
            List<String> introducedEndpoints,
            Listener listener,
            @Nullable Consumer<String> fallback) {
        this.fallback = fallback;
        this.fragments = fragments;
        this.group = group;
        this.locals = locals;
        this.remotes = remotes;
        this.listener = listener;
        introduced.addAll(introducedEndpoints);
        untaken.add(new Range(0, fragments.count()));
        group.retain();
    }

    boolean hasUntaken() {
        return !untaken.isEmpty();
    }

    boolean isOver() {
        return failed || batches.isClosed() || copiedBytes == fragments.sizeBytes();
    }

    /** Fills the batch, which must then be {@linkplain #settle settled}. Returns false if the flow is over. */
    boolean fill(Batch batch) {
        Range range = untaken.remove();
        long end;
        try {
            long limit = Math.min(range.end(), range.first() + Batch.MAX_FRAGMENTS);
            end = fragments.walk(range.first(), limit, Batch.ENOUGH_BYTES, batch);
        } catch (RuntimeException e) {
            fail(e);
            return false;
        }
        batch.fragments = new Range(range.first(), end);
        if (end < range.end()) {
            untaken.push(new Range(end, range.end()));
        }
        return batches.tryEnter();
    }

    /** None of the batch's reads can land any more. Unless all of them have, its fragments will be read again. */
    void settle(Batch batch) {
        if (batch.completed < batch.reads.size()) {
            untaken.push(batch.fragments);
        } else {
            trouble = null;
            if (copiedBytes == 0) {
                listener.onFirstBytes();
            }
            long sum = copiedBytes + batch.sizeBytes;
            copiedBytes = sum;
        }
        batches.leave();
        // Once its fallback is due, that one alone may say so: it writes to the same blocks.
        if (copiedBytes == fragments.sizeBytes() && !failed) {
            listener.onArrived();
        }
    }

    /** If not, the source is told of it, once. */
    boolean isKnownBy(String endpoint) {
        if (introduced.contains(endpoint)) {
            return true;
        }
        if (beingIntroduced.add(endpoint)) {
            listener.onNewEndpoint(endpoint, () -> introduced.add(endpoint));
        }
        return false;
    }

    /** Every route is suspect. With a fallback it leaves for that; without, it keeps trying them for a while. */
    void onStranded(String cause, long nowNs) {
        if (fallback != null) {
            failed = true;
            fallback.accept(cause);
            return;
        }
        trouble = Trouble.after(trouble, cause, nowNs);
        if (trouble.isHopeless(nowNs)) {
            fail(new Problem(Code.FABRIC_FAILED, "cannot read from the prefill node: " + trouble));
        }
    }

    void fail(Throwable cause) {
        if (!failed) {
            failed = true;
            listener.onFailed(cause);
        }
    }

    @Override
    public long copiedBytes() {
        return copiedBytes;
    }

    @Override
    public CompletableFuture<Void> stop() {
        return batches.close().thenRun(group::release);
    }
}
