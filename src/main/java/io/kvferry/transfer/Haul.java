package io.kvferry.transfer;

import io.kvferry.layout.Slice;
import io.kvferry.path.Course;
import io.kvferry.path.Flow;
import io.kvferry.peer.Message;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/** One slice on its way to a pull's blocks. It hears its flow on the path's threads, and answers on the conductor. */
final class Haul implements Flow.Listener {
    /** @param reason why that is not the direct path; empty if it is */
    record Way(String path, String reason) {}

    final Strand strand;
    final Slice slice;

    private final Leg leg;
    private final Course course;
    private Way way;
    private int number;
    private @Nullable Flow flow;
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
    }

    @Override
    public void onGrant(Message.Grant grant) {
        whileRunning(() -> leg.order(this, grant));
    }

    @Override
    public void onFallback(String reason) {
        whileRunning(() -> way = new Way("packed", reason));
    }

    @Override
    public void onFirstBytes() {
        leg.onFirstBytes();
    }

    @Override
    public void onArrived() {
        whileRunning(() -> leg.onLanded(this));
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
        leg.conduct(() -> {
            if (!isStopped) {
                step.run();
            }
        });
    }

    /** Completes, on any thread, once no more bytes can land. */
    CompletableFuture<Void> stop() {
        isStopped = true;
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
