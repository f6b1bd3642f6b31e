package io.kvferry.transfer;

import io.kvferry.layout.Plan;
import io.kvferry.layout.TokenRange;
import io.kvferry.path.Cargo;
import io.kvferry.path.Flow;
import io.kvferry.path.Path;
import io.kvferry.peer.Link;
import io.kvferry.peer.Message;
import io.kvferry.peer.Message.OfferRef;
import io.kvferry.pool.Code;
import io.kvferry.pool.Problem;
import org.jspecify.annotations.Nullable;

/** A remote pull's claim on one offer, as the source sees it. It can begin before the offer exists. */
final class Read {
    private final Link link;
    private final Message.Open request;
    private boolean metOffer;
    private @Nullable Offer opened;
    private @Nullable Flow flow;

    Read(Link link, Message.Open request) {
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
    void openIfComplete(Offer offer, Path path) {
        metOffer = true;
        if (opened == null && offer.isComplete()) {
            opened = offer;
            link.send(new Message.Opened(exchange(), offer.pool().layout(), offer.tokens(), path.maxChunkBytes()));
        }
    }

    void send(Message.Send order, Path path, Flow.Listener listener) {
        if (opened == null || flow != null) {
            throw new Problem(Code.PEER_REJECTED, "chunks were asked for out of turn");
        }
        TokenRange held = opened.tokens();
        Problem.requireRange("the first token asked for", order.tokens().first(), held.first(), held.end());
        Problem.requireRange("the end token asked for", order.tokens().end(), held.first(), held.end());
        Problem.requireRange("the chunk size asked for", order.chunkBytes(), 1, path.maxChunkBytes());
        Plan plan = new Plan(opened.pool().layout(), order.target(), order.share(), order.tokens(), order.chunkBytes());
        flow = path.send(new Cargo(plan, opened.pool(), opened.blocks()), order.grant(), listener);
    }

    /** An offer never comes back from a final state, so held now means held during every gather. */
    void confirm() {
        if (opened == null || flow == null) {
            throw new Problem(Code.PEER_REJECTED, "a confirmation was asked for before any chunk");
        }
        if (opened.isStillHeld()) {
            link.send(new Message.Agreed(exchange()));
        }
    }

    void stop() {
        if (flow != null) {
            var _ = flow.stop();
        }
    }
}
