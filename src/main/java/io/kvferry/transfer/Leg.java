package io.kvferry.transfer;

import io.kvferry.path.Course;
import io.kvferry.path.Flow;
import io.kvferry.path.Transport;
import io.kvferry.peer.Addresses.Source;
import io.kvferry.peer.Exchange;
import io.kvferry.peer.Loss;
import io.kvferry.peer.Message;
import io.kvferry.peer.Message.Reader;
import io.kvferry.peer.Peers;
import io.kvferry.pool.Code;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/** A pull's dealings with one of its sources. */
final class Leg implements Exchange.Listener {
    enum Step {
        OPENING,
        OPENED,
        RECEIVING,
        CONFIRMING,
        DECLINING,
        SETTLED
    }

    interface Observer {
        void onProgress();

        void onFailed(Leg leg, Failure failure);
    }

    private final Source source;
    private final Reader reader;
    private final Timeline timeline;
    private final Observer observer;
    private final Exchange exchange;
    private final Map<String, Runnable> introductions = new HashMap<>();
    private Step step = Step.OPENING;
    private Message.@Nullable Opened opened;
    private @Nullable Flow flow;
    private String path = "";
    private String pathReason = "";

    Leg(Source source, Reader reader, Peers peers, Timeline timeline, Observer observer) {
        this.source = source;
        this.reader = reader;
        this.timeline = timeline;
        this.observer = observer;
        this.exchange = peers.begin(source.peer(), this);
    }

    void open(Optional<Message.Initiators> initiators) {
        exchange.send(number -> new Message.Open(number, source.offer(), initiators));
    }

    void decline() {
        step = Step.DECLINING;
        release();
    }

    void receive(Transport.Want want, Course course) {
        step = Step.RECEIVING;
        path = course.path();
        pathReason = course.reason();
        flow = course.starter().apply(new FlowListener(want));
    }

    private final class FlowListener implements Flow.Listener {
        private final Transport.Want want;

        FlowListener(Transport.Want want) {
            this.want = want;
        }

        @Override
        public void onGrant(Message.Grant grant) {
            timeline.execute(() -> {
                int chunkBytes = Transport.chunkBytes(want.pool(), opened());
                exchange.send(number ->
                        new Message.Send(number, want.pool().layout(), want.share(), want.tokens(), chunkBytes, grant));
            });
        }

        @Override
        public void onFallback(String reason) {
            timeline.execute(() -> {
                path = "packed";
                pathReason = reason;
            });
        }

        @Override
        public void onArrived() {
            timeline.execute(Leg.this::confirm);
        }

        @Override
        public void onNewEndpoint(String address, Runnable whenIntroduced) {
            timeline.execute(() -> {
                introductions.put(address, whenIntroduced);
                exchange.send(number -> new Message.Introduce(number, address));
            });
        }

        @Override
        public void onFailed(Throwable cause) {
            timeline.execute(() -> observer.onFailed(Leg.this, Failure.of(cause)));
        }
    }

    private void confirm() {
        if (step == Step.RECEIVING) {
            step = Step.CONFIRMING;
            exchange.send(Message.Confirm::new);
        }
    }

    @Override
    public void onReply(Message.Reply reply) {
        switch (reply) {
            case Message.Refused refused -> observer.onFailed(this, Failure.of(refused));
            case Message.Opened answer
            when step == Step.OPENING -> {
                opened = answer;
                step = Step.OPENED;
                observer.onProgress();
            }
            case Message.Introduced introduced
            when introductions.remove(introduced.endpoint()) instanceof Runnable resume -> resume.run();
            case Message.Agreed _
            when step == Step.CONFIRMING || step == Step.DECLINING -> {
                settle();
                observer.onProgress();
            }
            default -> observer.onFailed(this, new Failure(Code.PEER_REJECTED, "the source answered out of turn"));
        }
    }

    @Override
    public void onLost(Loss loss) {
        observer.onFailed(this, Failure.of(loss));
    }

    /** What happens to the offer from here on cannot change the bytes that were taken from it. */
    void settle() {
        step = Step.SETTLED;
        exchange.stopListening();
    }

    void release() {
        exchange.send(number -> new Message.Release(number, source.offer(), reader));
    }

    void abandon() {
        exchange.send(Message.Abandon::new);
    }

    /** Completes, on any thread, once no more bytes can land. */
    CompletableFuture<Void> stop() {
        settle();
        return flow == null ? CompletableFuture.completedFuture(null) : flow.stop();
    }

    /** Empty for a source that is not read. */
    String path() {
        return path;
    }

    String pathReason() {
        return pathReason;
    }

    Step step() {
        return step;
    }

    /** What a leg that is neither opened nor settled is waiting for. */
    String awaited() {
        if (!exchange.isConnected()) {
            return "an answer from " + source.peer().authority();
        }
        return switch (step) {
            case OPENING -> "the offer to be made and complete";
            case RECEIVING -> "its bytes";
            default -> "the source's confirmation";
        };
    }

    Message.Opened opened() {
        return Objects.requireNonNull(opened);
    }

    long copiedBytes() {
        return flow == null ? 0 : flow.copiedBytes();
    }
}
