package io.kvferry.transfer;

import io.kvferry.path.Flow;
import io.kvferry.peer.Addresses;
import io.kvferry.peer.Link;
import io.kvferry.peer.Loss;
import io.kvferry.peer.Message;
import io.kvferry.peer.Message.OfferRef;
import io.kvferry.pool.Code;
import io.kvferry.pool.Pool;
import io.kvferry.pool.Pools;
import io.kvferry.pool.Problem;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The source's role: it keeps this node's offers, and answers the peers that read them. */
final class Prefill implements Link.Handler, Offer.Observer {
    private static final Logger log = LoggerFactory.getLogger(Prefill.class);
    private static final Failure POOL_CLOSED =
            new Failure(Code.POOL_CLOSED, "the source's pool has closed: it was freed, or its engine has gone");

    private final Pools pools;
    private final Kit kit;
    private final EventLog events;
    private final Timeline timeline;
    private final Ledger<Offer, OfferStatus> offers;
    private final Reads reads;
    /** Readers that finished before their offer was made. */
    private final Recent<OfferRef, Readers> earlyReaders;

    private final Set<Link> links = new LinkedHashSet<>();
    private final Set<Link> linksSentTo = new HashSet<>();
    private boolean isDraining;
    private boolean isClosed;

    Prefill(Pools pools, Kit kit, EventLog events) {
        this.pools = pools;
        this.kit = kit;
        this.events = events;
        this.timeline = kit.timeline();
        this.offers = new Ledger<>("offer", OfferStatus::cancelledUnseen, kit);
        this.reads = new Reads(kit.quotas().reads());
        this.earlyReaders = new Recent<>(timeline);
    }

    Ledger<Offer, OfferStatus> offers() {
        return offers;
    }

    void offer(String id, OfferSpec spec, String fingerprint) {
        offers.admit(id, fingerprint, false, () -> {
                    Pool pool = pools.get(spec.pool());
                    requireNotDraining();
                    Readers readers =
                            earlyReaders.get(new OfferRef(pool.id(), id)).orElseGet(Readers::new);
                    return new Offer(id, pool, spec, readers, kit, this);
                })
                .ifPresent(offer -> {
                    earlyReaders.remove(offer.ref());
                    reads.namingId(id).forEach(this::serve);
                    offer.releaseIfAllRead();
                });
    }

    void grow(String id, OfferSpec.Growth growth) {
        Offer offer = offers.findLive(id)
                .filter(Offer::isStillHeld)
                .orElseThrow(() -> new Problem(
                        Code.OFFER_CLOSED,
                        "offer %s is %s, and cannot grow"
                                .formatted(id, offers.status(id).state())));
        offer.grow(growth);
        reads.namingId(id).forEach(this::serve);
    }

    void cancel(String id) {
        offers.cancel(id);
        reads.namingId(id).forEach(this::serve);
    }

    /** Pulls that wait for an offer are told now that it will never be made. */
    void drain() {
        isDraining = true;
        reads.matching(read -> !read.hasMetOffer()).forEach(this::serve);
    }

    void requireNotDraining() {
        if (isDraining) {
            throw new Problem(Code.DRAINING, "the node is stopping, and takes no new offers or pools");
        }
    }

    void adopt(Link link) {
        links.add(link);
        if (isClosed) {
            link.close();
        }
    }

    void hangUp() {
        isClosed = true;
        List.copyOf(links).forEach(Link::close);
    }

    void onPoolClosed(Pool pool, Failure cause) {
        reads.matching(read -> read.ref().poolId().equals(pool.id())).forEach(read -> reads.refuse(read, POOL_CLOSED));
        offers.liveIn(pool).forEach(offer -> offer.cancel(cause));
    }

    @Override
    public List<String> readersOf(Offer offer) {
        return reads.of(offer.ref()).stream()
                .filter(Read::hasMetOffer)
                .map(read -> read.link().peerName())
                .toList();
    }

    @Override
    public void onFinal(Offer offer) {
        OfferStatus last = offer.status();
        kit.journal().onFinal(offer, last);
        reads.of(offer.ref()).forEach(read -> reads.refuse(read, failureOf(last)));
        events.add(
                offer.pool(),
                new Events.Event("offer", last.id(), offer.pool().name(), last.state(), null, null, last.error()));
        offers.onFinal(last.id(), last);
    }

    @Override
    public void onMessage(Link link, Message message) {
        if (message instanceof Message.Request request) {
            Optional<Read> read = reads.find(link, request.exchange());
            try {
                answer(link, request, read);
            } catch (RuntimeException e) {
                read.ifPresent(reads::close);
                link.send(Failure.of(e).refuse(request.exchange()));
            }
        }
    }

    /** A request for a read that is not here crossed that read's refusal, and needs no answer. */
    private void answer(Link link, Message.Request request, Optional<Read> read) {
        switch (request) {
            case Message.Open open -> {
                Read fresh = new Read(link, open, kit);
                reads.add(fresh);
                serve(fresh);
            }
            case Message.Send send ->
                read.ifPresent(found -> {
                    linksSentTo.add(link);
                    found.send(send, refuserOf(found));
                });
            case Message.Audit audit -> read.ifPresent(found -> found.audit(audit.order(), refuserOf(found)));
            case Message.Introduce introduce -> read.ifPresent(found -> found.introduce(introduce));
            case Message.Confirm _ -> read.ifPresent(Read::confirm);
            case Message.Abandon _ -> read.ifPresent(this::abandon);
            case Message.Release release -> {
                read.ifPresent(reads::close);
                release(release);
                // Only a pull that declines, and so has opened nothing, waits to hear.
                if (read.isEmpty()) {
                    link.send(new Message.Agreed(release.exchange()));
                }
            }
            case Message.Renew renew -> {
                findHeld(renew.offer())
                        .orElseThrow(
                                () -> new Problem(Code.NOT_FOUND, "the offer has not been made, or ended long ago"))
                        .extendLease(renew.leaseMs());
                link.send(new Message.Agreed(renew.exchange()));
            }
        }
    }

    private Flow.Listener refuserOf(Read read) {
        return cause -> timeline.execute(() -> reads.refuse(read, atSource(cause)));
    }

    /** Tells the read what there is, refuses it, or leaves it to wait for its offer. */
    private void serve(Read read) {
        try {
            findHeld(read.ref()).ifPresent(read::follow);
        } catch (Problem gone) {
            reads.refuse(read, Failure.of(gone));
        }
    }

    /** The pull has kept the lease alive until now, and may be tried again. */
    private void abandon(Read read) {
        live(read.ref()).ifPresent(Offer::renew);
        reads.close(read);
    }

    private void release(Message.Release release) {
        OfferRef ref = release.offer();
        if (live(ref).orElse(null) instanceof Offer offer) {
            offer.readers().finish(release.reader());
            offer.releaseIfAllRead();
        } else if (pools.find(ref.poolId()).isPresent()
                && offers.findEnded(ref.offerId()).isEmpty()
                && earlyReaders.size() < kit.quotas().limits().records()) {
            Readers readers = earlyReaders.get(ref).orElseGet(Readers::new);
            readers.finish(release.reader());
            earlyReaders.put(ref, readers);
        }
    }

    private Optional<Offer> live(OfferRef ref) {
        return offers.findLive(ref.offerId()).filter(offer -> offer.ref().equals(ref));
    }

    /** Returns nothing if the offer may yet be made, and throws if it can never be read. */
    private Optional<Offer> findHeld(OfferRef ref) {
        if (pools.find(ref.poolId()).isEmpty()) {
            throw POOL_CLOSED.toProblem();
        }
        Optional<Offer> held = offers.findLive(ref.offerId()).filter(Offer::isStillHeld);
        Optional<OfferStatus> ended = offers.findEnded(ref.offerId());
        Optional<String> poolId = held.map(offer -> offer.ref().poolId())
                .or(() -> ended.map(OfferStatus::source).map(Addresses::withoutSignature));
        if (!poolId.orElse(ref.poolId()).equals(ref.poolId())) {
            throw new Problem(Code.NOT_FOUND, "the offer with that id was made in another pool");
        }
        if (ended.isPresent()) {
            throw failureOf(ended.get()).toProblem();
        }
        if (held.isEmpty()) {
            requireNotDraining();
        }
        return held;
    }

    private static Failure failureOf(OfferStatus ended) {
        return switch (ended.state()) {
            case EXPIRED -> new Failure(Code.OFFER_EXPIRED, "the offer's lease ran out, so its blocks may be reused");
            case RELEASED ->
                new Failure(Code.OFFER_RELEASED, "the offer was released: all of its readers had finished");
            default -> new Failure(Code.OFFER_CANCELLED, "the offer was cancelled, so its blocks may be reused");
        };
    }

    private static Failure atSource(Throwable cause) {
        Failure failure = Failure.of(cause);
        return new Failure(failure.code(), "at the source, " + failure.detail());
    }

    /** The lost reader renews nothing, so its offers end with their leases. */
    @Override
    public void onLost(Link link, Loss loss) {
        reads.matching(read -> read.link().equals(link)).forEach(reads::close);
        if (loss.kind() == Loss.Kind.REJECTED) {
            log.warn("Link refused: {}", loss.detail());
        }
        links.remove(link);
        if (linksSentTo.remove(link) && !isClosed) {
            kit.transport().packed().fenceLostPeer();
        }
    }
}
