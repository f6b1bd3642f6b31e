package io.kvferry.transfer;

import io.kvferry.layout.Match;
import io.kvferry.layout.PoolLayout;
import io.kvferry.layout.Shard;
import io.kvferry.layout.Side;
import io.kvferry.path.Loan;
import io.kvferry.peer.Addresses.Source;
import io.kvferry.peer.Exchange;
import io.kvferry.peer.Loss;
import io.kvferry.peer.Message;
import io.kvferry.peer.Message.Reader;
import io.kvferry.peer.Peers;
import io.kvferry.peer.Trace;
import io.kvferry.pool.Code;
import io.kvferry.pool.Pool;
import io.kvferry.pool.Problem;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Objects;
import java.util.Optional;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/** A pull's dealings with one of its sources. */
final class Leg implements Exchange.Listener {
    enum Step {
        OPENING,
        FOLLOWING,
        CONFIRMING,
        DECLINING,
        SETTLED
    }

    interface Observer {
        /** The source has made its offer, or added to it. */
        void onNews(Leg leg);

        void onLanded(Leg leg, Strand strand);

        void onSettled();

        /** On a path's thread. */
        void onFirstBytes();

        void onFailed(Failure failure);
    }

    private record Newcomer(String group, String endpoint) {}

    /** A source is a credential, so errors give its place in the list instead. */
    private final String name;

    private final Source source;
    private final Pool pool;
    private final Kit kit;
    private final Observer observer;
    private final Exchange exchange;
    /** Kept here, since the source relies on it even if the node forgets it meanwhile. */
    private final Message.@Nullable Sketch knownPool;

    private final List<Strand> strands = new ArrayList<>();
    private final NavigableMap<Integer, Haul> hauls = new TreeMap<>();
    private final Map<Newcomer, CompletableFuture<Void>> introductions = new HashMap<>();
    private CompletableFuture<Void> drained = CompletableFuture.completedFuture(null);
    private Step step = Step.OPENING;
    private @Nullable Tidings tidings;

    /** Kept until the leg has settled and drained, and not for as long as other sources take. */
    private Optional<Loan> loan = Optional.empty();

    private boolean sourceKnowsPool;
    private int haulsStarted;

    Leg(int index, Source source, Pool pool, Peers peers, Kit kit, Observer observer) {
        this.name = "sources[" + index + "]";
        this.source = source;
        this.pool = pool;
        this.kit = kit;
        this.observer = observer;
        exchange = peers.begin(source.peer(), this);
        knownPool = kit.partners().sources.get(source.offer().poolId());
    }

    String offerId() {
        return source.offer().offerId();
    }

    void open(List<Need> needs, Optional<Trace> trace) {
        Map<String, Message.Initiators> initiators = new HashMap<>();
        needs.forEach(need -> need.initiators().ifPresent(found -> initiators.put(need.name(), found)));
        int revision = knownPool == null ? Message.Sketch.NO_REVISION : knownPool.revision();
        loan = kit.neighbours().borrow(source, revision, pool);
        exchange.send(number -> new Message.Open(
                number,
                source.offer(),
                pool.id(),
                revision,
                initiators,
                Optional.of(loan.isPresent()),
                trace.map(Trace::traceparent)));
    }

    void decline(Reader reader) {
        step = Step.DECLINING;
        release(reader);
    }

    /** This source is to supply these cells of a section. */
    Strand take(Need need, String section, List<Shard> share) {
        kit.transport().requireSameProvider(tidings().pool());
        Partners.Pair pair = new Partners.Pair(source.offer().poolId(), pool.id(), need.name(), section, share);
        Match match = kit.partners()
                .matchOf(pair, tidings().layoutOf(need.name()), need.group().layout());
        strands.add(new Strand(this, need, section, share, match));
        return strands.getLast();
    }

    Optional<Loan.Mapping> mappingOf(Need need) {
        return loan.filter(_ -> tidings().hasIdsOf(need.name()))
                .flatMap(lent -> lent.mappingOf(need.name(), tidings().pool().revision(), need.group()));
    }

    List<Strand> strands() {
        return strands;
    }

    /** Returns the haul's number. */
    int enlist(Haul haul) {
        hauls.put(haulsStarted, haul);
        return haulsStarted++;
    }

    void askForChunks(Haul haul, Message.Grant grant) {
        exchange.send(number -> new Message.Send(number, orderOf(haul), grant));
    }

    void askForSum(Haul haul) {
        exchange.send(number -> new Message.Audit(number, orderOf(haul)));
    }

    private Message.Order orderOf(Haul haul) {
        Optional<PoolLayout> layout = sourceKnowsPool ? Optional.empty() : Optional.of(pool.layout());
        sourceKnowsPool = true;
        Strand strand = haul.strand;
        return new Message.Order(
                haul.number(),
                hauls.firstKey(),
                layout,
                strand.need.name(),
                strand.section,
                strand.share,
                haul.slice,
                haul.chunkBytes());
    }

    void introduce(String group, String endpoint, Runnable whenIntroduced) {
        var _ = introductions
                .computeIfAbsent(new Newcomer(group, endpoint), _ -> {
                    exchange.send(number -> new Message.Introduce(number, group, endpoint));
                    return new CompletableFuture<>();
                })
                .thenRun(whenIntroduced);
    }

    void onFirstBytes() {
        observer.onFirstBytes();
    }

    void onLanded(Haul haul) {
        retire(haul);
        haul.strand.onLanded(haul);
        observer.onLanded(this, haul.strand);
    }

    private void retire(Haul haul) {
        hauls.remove(haul.number());
        drained = CompletableFuture.allOf(drained, haul.stop());
    }

    /** A source that gave no byte has nothing to confirm. */
    void concludeIfWhole() {
        if (step == Step.FOLLOWING && hauls.isEmpty() && strands.stream().allMatch(Strand::isWhole)) {
            if (haulsStarted == 0) {
                settle();
            } else {
                step = Step.CONFIRMING;
                exchange.send(Message.Confirm::new);
            }
        }
    }

    @Override
    public void onReply(Message.Reply reply) {
        switch (reply) {
            case Message.Refused refused -> fail(Failure.of(refused));
            case Message.Offered news when step == Step.OPENING || step == Step.FOLLOWING -> hear(news);
            // A completing PATCH can be repeated, and says nothing new.
            case Message.Offered _ when step == Step.CONFIRMING -> {}
            case Message.Introduced known
            when introductions.get(new Newcomer(known.group(), known.endpoint()))
                    instanceof CompletableFuture<Void> waiting -> waiting.complete(null);
            case Message.Audited sum
            when hauls.get(sum.haul()) instanceof Haul haul -> haul.onSum(Side.SOURCE, sum.crc());
            case Message.Agreed _
            when step == Step.CONFIRMING || step == Step.DECLINING -> {
                settle();
                observer.onSettled();
            }
            default -> fail(new Failure(Code.PEER_REJECTED, "the source answered out of turn"));
        }
    }

    private void hear(Message.Offered news) {
        try {
            tidings = Tidings.of(knownPool, tidings, news);
        } catch (Problem nonsense) {
            fail(Failure.of(nonsense));
            return;
        }
        news.pool()
                .ifPresent(sketch -> kit.partners().sources.put(source.offer().poolId(), sketch));
        sourceKnowsPool |= news.knowsTarget();
        step = Step.FOLLOWING;
        observer.onNews(this);
    }

    @Override
    public void onLost(Loss loss) {
        fail(Failure.of(loss));
    }

    void fail(Failure failure) {
        observer.onFailed(new Failure(failure.code(), name + ": " + failure.detail()));
    }

    Kit kit() {
        return kit;
    }

    /** What happens to the offer from here on cannot change the bytes that were taken from it. */
    private void settle() {
        step = Step.SETTLED;
        exchange.stopListening();
        List.copyOf(hauls.values()).forEach(this::retire);
        loan.ifPresent(held -> drained = drained.thenRun(held::release));
        loan = Optional.empty();
    }

    void release(Reader reader) {
        exchange.send(number -> new Message.Release(number, source.offer(), reader));
    }

    void abandon() {
        exchange.send(Message.Abandon::new);
    }

    /** Completes, on any thread, once no more bytes can land. */
    CompletableFuture<Void> stop() {
        settle();
        return drained;
    }

    String name() {
        return name;
    }

    Step step() {
        return step;
    }

    Tidings tidings() {
        return Objects.requireNonNull(tidings);
    }

    /** What a leg that is not settled is waiting for. */
    String awaited() {
        if (!exchange.isConnected()) {
            return "an answer from " + source.peer().authority();
        }
        return switch (step) {
            case OPENING -> "the offer to be made";
            case FOLLOWING -> hauls.isEmpty() ? "the offer to be complete" : "its bytes";
            default -> "the source's confirmation";
        };
    }
}
