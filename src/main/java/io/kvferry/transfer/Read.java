package io.kvferry.transfer;

import io.kvferry.layout.Plan;
import io.kvferry.layout.TokenRange;
import io.kvferry.path.Cargo;
import io.kvferry.path.Flow;
import io.kvferry.path.Transport;
import io.kvferry.peer.Link;
import io.kvferry.peer.Message;
import io.kvferry.peer.Message.OfferRef;
import io.kvferry.pool.Code;
import io.kvferry.pool.Pool;
import io.kvferry.pool.Problem;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/** A remote pull's claim on one offer, as the source sees it. It can begin before the offer exists. */
final class Read {
    private final Link link;
    private final Message.Open request;
    private final Transport transport;
    private final Timeline timeline;
    private boolean metOffer;
    private @Nullable Offer opened;
    private boolean exposed;
    private @Nullable Flow flow;

    Read(Link link, Message.Open request, Transport transport, Timeline timeline) {
        this.transport = transport;
        this.timeline = timeline;
        this.link = link;
        this.request = request;
    }

    Link link() {
        return link;
    }

    long exchange() {
        return request.exchange();
    }

    OfferRef ref() {
        return request.offer();
    }

    /** Only a read that found its offer still held keeps the lease alive. */
    boolean hasMetOffer() {
        return metOffer;
    }

    /** Tells the reader what a held offer has, as soon as that is settled. */
    void openIfComplete(Offer offer) {
        metOffer = true;
        if (opened == null && offer.isComplete()) {
            opened = offer;
            Pool pool = offer.pool();
            Message.Reach reach = transport.reachOf(pool, offer.blocks(), request.initiators());
            exposed = reach.exposure().isPresent();
            answerOnceAdmitted(
                    pool,
                    exposed ? request.initiators().orElseThrow().endpoints() : List.of(),
                    new Message.Opened(
                            exchange(),
                            pool.layout(),
                            offer.tokens(),
                            Transport.maxChunkBytes(pool),
                            Optional.of(reach)));
        }
    }

    void introduce(String endpoint) {
        if (opened == null || !exposed) {
            throw new Problem(Code.PEER_REJECTED, "an endpoint was introduced out of turn");
        }
        answerOnceAdmitted(opened.pool(), List.of(endpoint), new Message.Introduced(exchange(), endpoint));
    }

    /** If the read is refused meanwhile, the reader ignores this answer. */
    private void answerOnceAdmitted(Pool pool, List<String> endpoints, Message.Reply answer) {
        CompletableFuture<Void> admitted = transport.direct().admit(pool, endpoints);
        if (admitted.isDone()) {
            link.send(answer);
        } else {
            var _ = admitted.thenRun(() -> timeline.execute(() -> link.send(answer)));
        }
    }

    /** A second order replaces the first: the target has lost a lane, and perhaps chunks with it. */
    void send(Message.Send order, Flow.Listener listener) {
        if (opened == null) {
            throw new Problem(Code.PEER_REJECTED, "chunks were asked for out of turn");
        }
        TokenRange held = opened.tokens();
        Problem.requireRange("the first token asked for", order.tokens().first(), held.first(), held.end());
        Problem.requireRange("the end token asked for", order.tokens().end(), held.first(), held.end());
        Problem.requireRange("the chunk size asked for", order.chunkBytes(), 1, Transport.maxChunkBytes(opened.pool()));
        Plan plan = new Plan(opened.pool().layout(), order.target(), order.share(), order.tokens(), order.chunkBytes());
        stop();
        flow = transport.packed().send(new Cargo(plan, opened.pool(), opened.blocks()), order.grant(), listener);
    }

    /** An offer never comes back from a final state, so held now means held during every gather and every read. */
    void confirm() {
        if (opened == null || (flow == null && !exposed)) {
            throw new Problem(Code.PEER_REJECTED, "a confirmation was asked for before any byte could move");
        }
        if (opened.isStillHeld()) {
            link.send(new Message.Agreed(exchange()));
        }
    }

    void stop() {
        if (flow != null) {
            var _ = flow.stop();
            flow = null;
        }
    }
}
