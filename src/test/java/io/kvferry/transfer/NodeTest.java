package io.kvferry.transfer;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.kvferry.fabric.TestFabric;
import io.kvferry.layout.Format;
import io.kvferry.layout.Layout;
import io.kvferry.layout.PoolLayout;
import io.kvferry.layout.Runs;
import io.kvferry.memory.Host;
import io.kvferry.memory.Segment;
import io.kvferry.path.Neighbours;
import io.kvferry.path.Transport;
import io.kvferry.peer.Addresses;
import io.kvferry.peer.ClusterKey;
import io.kvferry.peer.Message.OfferRef;
import io.kvferry.peer.Message.Reader;
import io.kvferry.peer.Peer;
import io.kvferry.peer.Peers;
import io.kvferry.peer.Wire;
import io.kvferry.pool.Code;
import io.kvferry.pool.Pool;
import io.kvferry.pool.Problem;
import io.kvferry.registration.Registration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** Real nodes and real libfabric, with a hand-set clock and a peer connection that can hold frames back. */
class NodeTest {
    private static final Format FORMAT = new Format("m", 2, 1, 2, "x", 64, "");
    private static final PoolLayout LAYOUT = Runs.poolOf(Layout.dense(FORMAT, FORMAT.whole(), 4, 4, "LBHNK"));
    private static final Pool.Allocated IN_HOST_MEMORY = new Pool.Allocated(Map.of("kv", "host"), Map.of());
    private static final Limits LIMITS = new Limits(4, 6, 2, 3, 8, 8);
    private static final int WAIT_MS = 60_000;
    private static final int LEASE_MS = 1_000_000;

    private final AtomicLong clockNs = new AtomicLong();
    private final Pipe toPrefill = new Pipe();
    private final Pipe toDecode = new Pipe();
    private final List<PoolKeeper> keepers = new ArrayList<>();
    private final List<Transport> paths = new ArrayList<>();
    private final List<Conductor> conductors = new ArrayList<>();
    private Node prefill = start("prefill", "token");
    private final Node decode = start("decode", "token");

    /** Delivers frames in order, and stalls from the first one of a chosen type. */
    private static final class Pipe implements Wire {
        final List<String> frames = new CopyOnWriteArrayList<>();
        final CompletableFuture<Void> stalled = new CompletableFuture<>();
        private final CompletableFuture<Listener> listener = new CompletableFuture<>();
        private final CompletableFuture<Void> resumed = new CompletableFuture<>();
        private CompletableFuture<Listener> delivered = listener;
        private String stallAt = "nothing";

        @Override
        public synchronized void send(byte[] frame) {
            frames.add(new String(frame, UTF_8));
            if (frames.getLast().startsWith("{\"type\":\"" + stallAt)) {
                delivered = delivered.thenCombine(resumed, (to, _) -> to);
                stalled.complete(null);
            }
            delivered = delivered.whenComplete((to, _) -> to.onFrame(frame));
        }

        @Override
        public synchronized void close() {
            delivered = delivered.whenComplete((to, _) -> to.onClosed("closed"));
        }
    }

    private Node start(String id, String token) {
        Conductor conductor = new Conductor();
        Transport path = TestFabric.transport(System::nanoTime);
        Node node = new Node(
                id,
                new ClusterKey(token),
                path,
                Neighbours.NONE,
                this::dial,
                new Timeline(conductor, clockNs::get),
                LIMITS,
                new Tally() {});
        PoolKeeper keeper = new PoolKeeper(node, path, () -> new Peer(id, "127.0.0.1", 1, false));
        keeper.allocate("kv", IN_HOST_MEMORY, LAYOUT).join();
        keepers.add(keeper);
        paths.add(path);
        conductors.add(conductor);
        return node;
    }

    private Wire dial(Peer peer, Wire.Listener listener) {
        toDecode.listener.complete(listener);
        prefill.accept("decode", accepting -> {
            toPrefill.listener.complete(accepting);
            return toDecode;
        });
        return toPrefill;
    }

    @AfterEach
    void close() {
        keepers.forEach(PoolKeeper::close);
        paths.forEach(Transport::close);
        conductors.forEach(Conductor::shutdown);
    }

    @Test
    void allBytesAreNotEnoughWithoutTheConfirmation() {
        toPrefill.stallAt = "Confirm";
        pull(offer());
        toPrefill.stalled.join();
        assertThat(decode.pullStatus("pull", 0).join())
                .extracting(PullStatus::state, PullStatus::bytes)
                .containsExactly(State.RUNNING, 1024L);

        prefill.cancelOffer("offer", 0).join();
        toPrefill.resumed.complete(null);

        assertThat(endOfPull().error().code()).isEqualTo(Code.OFFER_CANCELLED);
    }

    @Test
    void aLeaseIsJudgedByTheClockEvenIfItsTimerIsLate() {
        String source = offer();

        skipMs(LEASE_MS);
        pull(source);

        assertThat(endOfPull().error().code()).isEqualTo(Code.OFFER_EXPIRED);
    }

    @Test
    void aRunningPullKeepsItsLeaseAlive() {
        toPrefill.stallAt = "Confirm";
        pull(offer());
        toPrefill.stalled.join();

        skipMs(2 * LEASE_MS);
        toPrefill.resumed.complete(null);

        assertThat(endOfPull().state()).isEqualTo(State.DONE);
    }

    @Test
    void aPeerWithAnotherTokenIsNotBelieved() {
        prefill = start("impostor", "guess");
        String poolId = Addresses.withoutSignature(offer());

        pull(new Addresses(new ClusterKey("token")).addressOf(poolId) + "/offer");

        assertThat(endOfPull().error().detail()).endsWith("has another token");
    }

    @Test
    void finalRecordsAndEventsAreKeptForTenMinutes() {
        String cursor = decode.events(null, null, 0).join().cursor();
        pull(offer());
        endOfPull();

        skipMs(600_000);
        assertThat(decode.pullStatus("pull", 0).join().state()).isEqualTo(State.DONE);
        assertThat(decode.events(null, cursor, 0).join().events()).hasSize(1);
        skipMs(1);

        assertThatThrownBy(() -> decode.pullStatus("pull", 0).join()).hasMessageContaining("there is no pull");
        assertThatThrownBy(() -> decode.events(null, cursor, 0).join()).hasMessageContaining("are gone");
        assertThat(decode.events(null, null, 0).join().events()).isEmpty();
    }

    @Test
    void aPoolIsUnmappedEvenIfWhoeverFreedItHasHungUp() {
        CompletableFuture<Void> unmapped = new CompletableFuture<>();
        Segment memory = new Segment(Host.MEMORY, Segment.Kind.PLAIN, 0, 4096, () -> unmapped.complete(null));
        decode.addPool(new Pool(
                        new Pool.Identity("freed", "~", id -> id),
                        IN_HOST_MEMORY,
                        LAYOUT,
                        List.of(memory),
                        _ -> Registration.none("")))
                .join();
        CompletableFuture<Void> hungUp = new CompletableFuture<>();
        conductors.getLast().execute(hungUp::join);

        keepers.getLast().free("freed").cancel(true);
        hungUp.complete(null);

        assertThat(unmapped).succeedsWithin(WAIT_MS, TimeUnit.MILLISECONDS);
    }

    @Test
    void aNodeThatIsFullOfOffersOrRecordsStillCancels() {
        IntStream.range(0, LIMITS.live())
                .forEach(i -> prefill.offer("o" + i, offerOfBlock(1), 0).join());

        assertOverloaded(this::offer, "4 live offers");
        prefill.cancelOffer("o0", 0).join();
        assertThat(offer()).endsWith("/offer");
        IntStream.range(1, 2 * LIMITS.records())
                .forEach(i -> prefill.cancelOffer("unseen" + i, 0).join());
        assertOverloaded(() -> prefill.cancelOffer("one-too-many", 0).join(), "12 recent ones");
        assertThat(prefill.cancelOffer("offer", 0).join().state()).isEqualTo(State.CANCELLED);
    }

    @Test
    void aCallThatCannotWaitChangesNothingUnlessItCancels() {
        offer();
        CompletableFuture<OfferStatus> hangingUp = prefill.offerStatus("offer", WAIT_MS);
        CompletableFuture<Events> staying = prefill.events(null, null, WAIT_MS);

        assertOverloaded(() -> prefill.offer("second", offerOfBlock(2), WAIT_MS).join(), "2 calls that wait");
        assertThat(prefill.load().join().offers().used()).isOne();
        hangingUp.cancel(true);
        assertThat(prefill.load().join().waiters().used()).isOne();
        var _ = prefill.events(null, null, WAIT_MS);
        assertThat(prefill.cancelOffer("offer", WAIT_MS).join().state()).isEqualTo(State.CANCELLED);
        assertThat(staying.join().events()).hasSize(1);
    }

    @Test
    void blockIdsAndSourcesAreCountedAcrossTransfers() {
        OfferSpec all = new OfferSpec(
                "kv", new OfferSpec.Growth(blocks(0, 1, 2, 3), null, null, null, true), LEASE_MS, Optional.empty());
        prefill.offer("first", all, 0).join();
        String source = prefill.offer("second", all, 0).join().source();
        PullSpec wide = new PullSpec(
                "kv", blocks(0), Collections.nCopies(4, source), WAIT_MS, new Reader(0, 1), 0, Optional.empty());

        assertOverloaded(this::offer, "8 block ids in offers and pulls, and no room for 1 more");
        assertOverloaded(() -> decode.pull("wide", wide, 0).join(), "sources in running pulls, and no room for 4 more");
        prefill.cancelOffer("first", 0).join();
        pull(offer());
        assertThat(endOfPull().state()).isEqualTo(State.DONE);
    }

    @Test
    void poolsShareALimitOnTheirBlocks() {
        PoolKeeper keeper = keepers.getFirst();
        keeper.allocate("second", IN_HOST_MEMORY, LAYOUT).join();

        assertOverloaded(() -> keeper.allocate("third", IN_HOST_MEMORY, LAYOUT).join(), "8 blocks in its pools");
        keeper.free("second").join();
        assertThat(keeper.allocate("third", IN_HOST_MEMORY, LAYOUT).join().name())
                .isEqualTo("third");
    }

    @Test
    void aNodeThatIsFullOfRecordsStillDeclines() {
        String source = offer();
        IntStream.range(0, LIMITS.records())
                .forEach(i -> decode.cancelPull("unseen" + i, 0).join());

        assertOverloaded(() -> pull(source), "6 recent ones");
        decode.pull(
                        "pull",
                        new PullSpec("kv", blocks(), List.of(source), WAIT_MS, new Reader(0, 1), 0, Optional.empty()),
                        0)
                .join();
        assertThat(prefill.offerStatus("offer", WAIT_MS).join().state()).isEqualTo(State.RELEASED);
    }

    private static void assertOverloaded(Runnable call, String detail) {
        assertThatThrownBy(call::run)
                .cause()
                .hasMessageContaining(detail)
                .extracting(cause -> ((Problem) cause).code())
                .isEqualTo(Code.OVERLOADED);
    }

    @Test
    void theFirstByteIsTimedFromTheCallsArrival() {
        String source = offer();
        skipMs(7);

        pull(source);

        assertThat(endOfPull().firstByteUs()).isEqualTo(7000);
    }

    @Test
    void aMessageOverTheFrameLimitFailsOnlyItsOwnExchange() {
        String source = offer();
        Conductor conductor = conductors.getLast();
        Peers peers = new Peers(new ClusterKey("token"), this::dial, conductor, clockNs::get, () -> {});
        Addresses.Source small = new Addresses(new ClusterKey("token")).parse(source);
        Addresses.Source large =
                new Addresses.Source(small.peer(), new OfferRef("x".repeat(Wire.MAX_FRAME_BYTES), "offer"));

        List<CompletableFuture<Renewal>> renewals = CompletableFuture.supplyAsync(
                        () -> List.of(Renewal.request(large, 1, peers), Renewal.request(small, 1, peers)), conductor)
                .join();

        assertThat(renewals.getFirst().join().error().code()).isEqualTo(Code.TOO_LARGE);
        assertThat(renewals.getLast().join().renewed()).isTrue();
    }

    @Test
    void twoPoolsExchangeTheirLayoutsOnce() {
        for (String id : List.of("first", "second", "third")) {
            String source = prefill.offer(id, offerOfBlock(1), 0).join().source();
            assertThat(decode.pull(id, pullOf(source), WAIT_MS).join().state()).isEqualTo(State.DONE);
        }

        assertThat(List.of(toPrefill, toDecode))
                .allSatisfy(pipe -> assertThat(pipe.frames)
                        .filteredOn(frame -> frame.contains("views"))
                        .hasSize(1));
    }

    @Test
    void aSourceThatMissedTheTargetsLayoutIsToldAgain() {
        toPrefill.stallAt = "Send";
        pull(offer());
        toPrefill.stalled.join();
        prefill.cancelOffer("offer", 0).join();
        toPrefill.resumed.complete(null);
        assertThat(endOfPull().error().code()).isEqualTo(Code.OFFER_CANCELLED);

        String source = prefill.offer("next", offerOfBlock(1), 0).join().source();

        assertThat(decode.pull("next", pullOf(source), WAIT_MS).join().state()).isEqualTo(State.DONE);
    }

    @Test
    void whatBecomesReadyWhileTheLinkIsBusyGoesAsOneSlice() {
        toPrefill.stallAt = "Send";
        OfferSpec.Growth nothingReady = new OfferSpec.Growth(blocks(0, 1, 3), 12, null, null, false);
        pull(prefill.offer("offer", new OfferSpec("kv", nothingReady, LEASE_MS, Optional.empty()), 0)
                .join()
                .source());
        for (int tokens = 1; tokens <= 12; tokens++) {
            prefill.growOffer("offer", new OfferSpec.Growth(Map.of(), null, null, tokens, false), 0)
                    .join();
        }
        prefill.growOffer("offer", new OfferSpec.Growth(Map.of(), null, null, null, true), 0)
                .join();

        toPrefill.resumed.complete(null);

        assertThat(endOfPull()).extracting(PullStatus::state, PullStatus::bytes).containsExactly(State.DONE, 3072L);
        assertThat(toPrefill.frames).filteredOn(frame -> frame.contains("Send")).hasSizeBetween(1, 3);
    }

    private static Map<String, BlockSpec> blocks(int... ids) {
        return Map.of(BlockSpec.ONLY_GROUP, new BlockSpec(ids, null, null));
    }

    private static OfferSpec offerOfBlock(int id) {
        return new OfferSpec(
                "kv", new OfferSpec.Growth(blocks(id), null, null, null, true), LEASE_MS, Optional.empty());
    }

    private static PullSpec pullOf(String source) {
        return new PullSpec("kv", blocks(2, 0, 1), List.of(source), WAIT_MS, new Reader(0, 1), 0, Optional.empty());
    }

    private String offer() {
        return prefill.offer("offer", offerOfBlock(1), 0).join().source();
    }

    private void pull(String source) {
        decode.pull("pull", pullOf(source), 0).join();
    }

    private PullStatus endOfPull() {
        return decode.pullStatus("pull", WAIT_MS).join();
    }

    private void skipMs(long ms) {
        clockNs.addAndGet(TimeUnit.MILLISECONDS.toNanos(ms));
    }
}
