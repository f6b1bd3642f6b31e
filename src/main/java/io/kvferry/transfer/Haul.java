package io.kvferry.transfer;

import io.kvferry.layout.Side;
import io.kvferry.layout.Slice;
import io.kvferry.path.Cargo;
import io.kvferry.path.Course;
import io.kvferry.path.Flow;
import io.kvferry.peer.Message;
import io.kvferry.pool.Code;
import java.util.EnumMap;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import org.jspecify.annotations.Nullable;

/** One slice on its way to a pull's blocks. It hears its flow on the path's threads, and answers on the conductor. */
final class Haul implements Flow.Listener {
    /** @param reason why it is packed; empty if it is not */
    record Way(String path, String reason) {}

    private static final int STALL_MS = 1000;

    final Strand strand;
    final Slice slice;

    private final Leg leg;
    private final Course course;
    private Way way;
    private int number;
    private @Nullable Flow flow;
    private @Nullable Future<?> watch;
    private @Nullable Flow audit;
    private final Map<Side, Integer> sums = new EnumMap<>(Side.class);
    private boolean isStopped;

    Haul(Leg leg, Strand strand, Slice slice, Course course) {
        this.leg = leg;
        this.strand = strand;
        this.slice = slice;
        this.course = course;
        way = new Way(course.path(), course.reason());
    }

    void start() {
        number = leg.enlist(this);
        flow = course.starter().apply(this);
        watchFrom(flow, 0);
    }

    private void watchFrom(Flow watched, long seenBytes) {
        watch = leg.kit().timeline().after(STALL_MS, () -> {
            long nowBytes = watched.copiedBytes();
            watchFrom(watched, nowBytes);
            if (nowBytes == seenBytes) {
                watched.onStalled();
            }
        });
    }

    private void stopWatching() {
        if (watch != null) {
            watch.cancel(false);
        }
    }

    @Override
    public void onGrant(Message.Grant grant) {
        whileRunning(() -> leg.askForChunks(this, grant));
    }

    @Override
    public void onFallback(String reason) {
        leg.kit().transport().traffic().fallbacks().increment();
        whileRunning(() -> way = new Way("packed", reason));
    }

    @Override
    public void onFirstBytes() {
        leg.onFirstBytes();
    }

    @Override
    public void onArrived() {
        whileRunning(() -> course.toAudit().ifPresentOrElse(this::startAudit, () -> leg.onLanded(this)));
    }

    private void startAudit(Cargo cargo) {
        stopWatching();
        leg.askForSum(this);
        audit = leg.kit()
                .transport()
                .auditor()
                .sum(cargo, Side.TARGET, crc -> whileRunning(() -> onSum(Side.TARGET, crc)), this);
    }

    void onSum(Side side, int crc) {
        sums.put(side, crc);
        if (sums.size() < Side.values().length) {
            return;
        }
        if (Set.copyOf(sums.values()).size() == 1) {
            leg.onLanded(this);
        } else {
            leg.fail(new Failure(
                    Code.CHECKSUM_MISMATCH,
                    "the blocks do not hold what the source's do: a read went wrong, or an engine wrote to them"));
        }
    }

    @Override
    public void onNewEndpoint(String address, Runnable whenIntroduced) {
        whileRunning(() -> leg.introduce(strand.need.name(), address, whenIntroduced));
    }

    @Override
    public void onFailed(Throwable cause) {
        whileRunning(() -> leg.fail(Failure.of(cause)));
    }

    private void whileRunning(Runnable step) {
        leg.kit().timeline().execute(() -> {
            if (!isStopped) {
                step.run();
            }
        });
    }

    /** Completes, on any thread, once no more bytes can land. */
    CompletableFuture<Void> stop() {
        isStopped = true;
        stopWatching();
        if (audit != null) {
            var _ = audit.stop();
        }
        return flow == null ? CompletableFuture.completedFuture(null) : flow.stop();
    }

    int chunkBytes() {
        return course.chunkBytes();
    }

    int number() {
        return number;
    }

    Way way() {
        return way;
    }

    long copiedBytes() {
        return flow == null ? 0 : flow.copiedBytes();
    }
}
