package io.kvferry.transfer;

import io.kvferry.layout.BlockTable;
import io.kvferry.layout.Plan;
import io.kvferry.layout.Shard;
import io.kvferry.layout.TokenRange;
import io.kvferry.path.Cargo;
import io.kvferry.path.Flow;
import io.kvferry.path.Path;
import io.kvferry.peer.Addresses.Source;
import io.kvferry.peer.Exchange;
import io.kvferry.peer.Loss;
import io.kvferry.peer.Message;
import io.kvferry.peer.Message.Reader;
import io.kvferry.peer.Peers;
import io.kvferry.pool.Code;
import io.kvferry.pool.Pool;
import java.util.List;
import java.util.Objects;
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
    private Step step = Step.OPENING;
    private Message.@Nullable Opened opened;
    private @Nullable Flow flow;

    Leg(Source source, Reader reader, Peers peers, Timeline timeline, Observer observer) {
        this.source = source;
        this.reader = reader;
        this.timeline = timeline;
        this.observer = observer;
        this.exchange = peers.begin(source.peer(), this);
    }

    void open() {
        exchange.send(number -> new Message.Open(number, source.offer()));
    }

    void decline() {
        step = Step.DECLINING;
        release();
    }

    void receive(Pool pool, BlockTable blocks, List<Shard> share, TokenRange tokens, Path path) {
        if (share.isEmpty() || tokens.count() == 0) {
            settle();
            return;
        }
        int chunkBytes = Math.min(path.maxChunkBytes(), opened().maxChunkBytes());
        Plan plan = new Plan(opened().layout(), pool.layout(), share, tokens, chunkBytes);
        Path.Reception reception = path.receive(new Cargo(plan, pool, blocks), new Flow.Listener() {
            @Override
            public void onArrived() {
                timeline.execute(Leg.this::confirm);
            }

            @Override
            public void onFailed(Throwable cause) {
                timeline.execute(() -> observer.onFailed(Leg.this, Failure.of(cause)));
            }
        });
        flow = reception.flow();
        step = Step.RECEIVING;
        exchange.send(number -> new Message.Send(number, pool.layout(), share, tokens, chunkBytes, reception.grant()));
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
    private void settle() {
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
            case RECEIVING -> "chunks";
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
