package io.kvferry.transfer;

import io.kvferry.layout.Layout;
import io.kvferry.layout.Match;
import io.kvferry.layout.Plan;
import io.kvferry.layout.PoolLayout;
import io.kvferry.layout.Side;
import io.kvferry.layout.Slice;
import io.kvferry.path.Cargo;
import io.kvferry.path.Flow;
import io.kvferry.path.Transport;
import io.kvferry.peer.Link;
import io.kvferry.peer.Message;
import io.kvferry.peer.Message.Holding;
import io.kvferry.peer.Message.OfferRef;
import io.kvferry.peer.Trace;
import io.kvferry.pool.Code;
import io.kvferry.pool.Group;
import io.kvferry.pool.Pool;
import io.kvferry.pool.Problem;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Optional;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import java.util.function.IntConsumer;
import org.jspecify.annotations.Nullable;

/** A remote pull's claim on one offer, as the source sees it. It can begin before the offer exists. */
final class Read {
    private final Link link;
    private final Message.Open request;
    private final Kit kit;
    private final Map<String, Integer> toldBlocks = new HashMap<>();
    private final NavigableMap<Integer, Flow> flowsByHaul = new TreeMap<>();
    private @Nullable Offer offer;
    private @Nullable PoolLayout target;
    private int toldRevision;
    private boolean isAdmitted;

    Read(Link link, Message.Open request, Kit kit) {
        this.link = link;
        this.request = request;
        this.kit = kit;
        toldRevision = request.knownRevision();
        target = kit.partners().targets.get(request.targetPool());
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
        return offer != null;
    }

    /** Tells the reader what a held offer has now. If the read is refused meanwhile, the reader ignores that. */
    void follow(Offer held) {
        if (isAdmitted) {
            tell(held);
        } else if (offer == null) {
            offer = held;
            Optional<Trace> trace = request.traceparent().flatMap(Trace::parse);
            held.join(trace);
            kit.journal().onRead(held, link.peerName(), trace.or(held::trace));
            CompletableFuture<?>[] admissions = held.pool().groups().entrySet().stream()
                    .map(group -> kit.transport().admit(group.getValue(), initiatorsFor(group.getKey())))
                    .toArray(CompletableFuture<?>[]::new);
            whenDone(CompletableFuture.allOf(admissions), () -> {
                isAdmitted = true;
                tell(held);
            });
        }
    }

    private Optional<Message.Initiators> initiatorsFor(String group) {
        return Optional.ofNullable(request.initiators().get(group));
    }

    private void whenDone(CompletableFuture<Void> admission, Runnable answer) {
        if (admission.isDone()) {
            answer.run();
        } else {
            var _ = admission.thenRun(() -> kit.timeline().execute(answer));
        }
    }

    private void tell(Offer held) {
        Pool pool = held.pool();
        Stock stock = held.stock();
        Map<String, Holding> holdings = new HashMap<>();
        stock.lots().forEach((name, lot) -> {
            Message.Reach reach = kit.transport().reachOf(pool, name, stock.blockCount(), initiatorsFor(name));
            int[] newBlocks = {};
            if (!reach.outlets().isEmpty()
                    || (request.mapped().orElse(false) && Transport.canList(stock.blockCount()))) {
                newBlocks = lot.blocks().idsFrom(toldBlocks.getOrDefault(name, 0));
                toldBlocks.put(name, lot.blocks().size());
            }
            holdings.put(
                    name,
                    new Holding(lot.certainTokens(), lot.ready(), lot.blocks().size(), newBlocks, reach));
        });
        Optional<Message.Sketch> sketch = toldRevision == pool.revision()
                ? Optional.empty()
                : Optional.of(kit.transport().sketchOf(pool));
        toldRevision = pool.revision();
        link.send(new Message.Offered(exchange(), sketch, target != null, holdings, stock.complete()));
    }

    void introduce(Message.Introduce newcomer) {
        if (offer == null || !toldBlocks.containsKey(newcomer.group())) {
            throw new Problem(Code.PEER_REJECTED, "an endpoint was introduced out of turn");
        }
        whenDone(
                kit.transport().direct().admit(offer.pool().group(newcomer.group()), List.of(newcomer.endpoint())),
                () -> link.send(new Message.Introduced(exchange(), newcomer.group(), newcomer.endpoint())));
    }

    /** A target asks again when chunks have stopped coming. They may be lost, or only waiting their turn. */
    void send(Message.Send send, Flow.Listener listener) {
        if (!(flowsByHaul.get(send.order().haul()) instanceof Flow earlier && earlier.isServing(send.grant()))) {
            start(send.order(), cargo -> kit.transport().packed().send(cargo, send.grant(), listener));
        }
    }

    /** If the offer ends meanwhile, its refusal comes first, and the target ignores the sum. */
    void audit(Message.Order order, Flow.Listener listener) {
        IntConsumer answer =
                crc -> kit.timeline().execute(() -> link.send(new Message.Audited(exchange(), order.haul(), crc)));
        start(order, cargo -> kit.transport().auditor().sum(cargo, Side.SOURCE, answer, listener));
    }

    private void start(Message.Order order, Function<Cargo, Flow> starter) {
        Cargo cargo = cargoOf(order);
        stop(flowsByHaul.headMap(order.oldestHaul()));
        stop(flowsByHaul.subMap(order.haul(), true, order.haul(), true));
        flowsByHaul.put(order.haul(), starter.apply(cargo));
    }

    private Cargo cargoOf(Message.Order order) {
        order.target().ifPresent(layout -> {
            target = layout;
            kit.partners().targets.put(request.targetPool(), layout);
        });
        if (offer == null || !(target instanceof PoolLayout known)) {
            throw new Problem(Code.PEER_REJECTED, "chunks were asked for out of turn");
        }
        Group group = offer.pool().group(order.group());
        Lot lot = offer.stock().lot(order.group());
        Problem.requireRange(
                "the chunk size asked for",
                order.chunkBytes(),
                1,
                kit.transport().maxChunkBytes(group));
        requireReady(lot, group.layout().section(order.section()), order.slice());
        Partners.Pair pair =
                new Partners.Pair(ref().poolId(), request.targetPool(), order.group(), order.section(), order.share());
        Match match = kit.partners().matchOf(pair, group.layout(), known.group(order.group()));
        return new Cargo(new Plan(match, order.slice(), order.chunkBytes()), group, lot.blocks());
    }

    private static void requireReady(Lot lot, Layout section, Slice slice) {
        int first = lot.first() / section.tokensPerCell();
        int end = lot.ready().cellsOf(slice.endLayer() - 1, lot.certainEnd(), section);
        if (slice.tokens().first() < first || slice.tokens().end() > end) {
            throw new Problem(Code.PEER_REJECTED, "chunks were asked for that are not ready, or not in the offer");
        }
    }

    /** An offer never comes back from a final state, so held now means held during every gather and every read. */
    void confirm() {
        if (offer == null || !offer.stock().complete()) {
            throw new Problem(Code.PEER_REJECTED, "a confirmation was asked for before the offer was complete");
        }
        if (offer.isStillHeld()) {
            link.send(new Message.Agreed(exchange()));
        }
    }

    void stop() {
        stop(flowsByHaul);
    }

    private static void stop(Map<Integer, Flow> flows) {
        for (Flow flow : flows.values()) {
            var _ = flow.stop();
        }
        flows.clear();
    }
}
