package io.kvferry.transfer;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.kvferry.fabric.TestFabric;
import io.kvferry.layout.Format;
import io.kvferry.layout.Layout;
import io.kvferry.memory.Host;
import io.kvferry.memory.Segment;
import io.kvferry.path.Transport;
import io.kvferry.peer.Addresses;
import io.kvferry.peer.ClusterKey;
import io.kvferry.peer.Message.Reader;
import io.kvferry.peer.Peer;
import io.kvferry.peer.Wire;
import io.kvferry.pool.Code;
import io.kvferry.pool.Pool;
import io.kvferry.registration.Registration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** Real nodes and real libfabric, with a hand-set clock and a peer connection that can hold frames back. */
class NodeTest {
    private static final Format FORMAT = new Format("m", 2, 1, 2, "x", 64);
    private static final int WAIT_MS = 60_000;
    private static final int LEASE_MS = 1_000_000;

    private final AtomicLong clockNs = new AtomicLong();
    private final Pipe toPrefill = new Pipe();
    private final Pipe toDecode = new Pipe();
    private final List<PoolKeeper> keepers = new ArrayList<>();
    private final List<Transport> paths = new ArrayList<>();
    private final List<Conductor> conductors = new ArrayList<>();
    private Node prefill = start("prefill", "token", "token");
    private final Node decode = start("decode", "token", "token");

    /** Delivers frames in order, and stalls from the first one of a chosen type. */
    private static final class Pipe implements Wire {
        final CompletableFuture<Void> stalled = new CompletableFuture<>();
        private final CompletableFuture<Listener> listener = new CompletableFuture<>();
        private final CompletableFuture<Void> resumed = new CompletableFuture<>();
        private CompletableFuture<Listener> delivered = listener;
        private String stallAt = "nothing";

        @Override
        public synchronized void send(byte[] frame) {
            if (new String(frame, UTF_8).startsWith("{\"type\":\"" + stallAt)) {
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

    private Node start(String id, String token, String addressToken) {
        Conductor conductor = new Conductor();
        Transport path = TestFabric.transport(System::nanoTime);
        Node node = new Node(id, new ClusterKey(token), path, this::dial, new Timeline(conductor, clockNs::get));
        Addresses addresses = new Addresses(new ClusterKey(addressToken));
        PoolKeeper keeper = new PoolKeeper(node, path, () -> addresses.forNewPool(new Peer(id, "127.0.0.1", 1)));
        keeper.allocate("kv", "host", new Pool.Allocated("LBHNK"), Layout.dense(FORMAT, FORMAT.whole(), 4, 4, "LBHNK"))
                .join();
        keepers.add(keeper);
        paths.add(path);
        conductors.add(conductor);
        return node;
    }

    private Wire dial(Peer peer, Wire.Listener listener) {
        toDecode.listener.complete(listener);
        prefill.accept(accepting -> {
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
        prefill = start("impostor", "guess", "token");

        pull(offer());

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
        Layout layout = Layout.dense(FORMAT, FORMAT.whole(), 1, 1, "LBHNK");
        Segment memory = new Segment(Host.MEMORY, Segment.Kind.PLAIN, 0, 0, () -> unmapped.complete(null));
        decode.addPool(new Pool(
                        "freed", "~", new Pool.Allocated("LBHNK"), layout, List.of(memory), Registration.none("")))
                .join();
        CompletableFuture<Void> hungUp = new CompletableFuture<>();
        conductors.getLast().execute(hungUp::join);

        keepers.getLast().free("freed").cancel(true);
        hungUp.complete(null);

        assertThat(unmapped).succeedsWithin(WAIT_MS, TimeUnit.MILLISECONDS);
    }

    @Test
    void anOverloadedNodeRefusesOffersButStillCancelsThem() {
        OfferSpec spec = new OfferSpec("kv", List.of(1), 0, null, LEASE_MS, true);
        for (int i = 0; i < Limits.MAX_LIVE; i++) {
            var _ = prefill.offer("o" + i, spec, 0);
        }

        assertThatThrownBy(this::offer).hasMessageContaining("16384 live offers");
        prefill.cancelOffer("o0", 0).join();
        assertThat(offer()).endsWith("/offer");
    }

    private String offer() {
        return prefill.offer("offer", new OfferSpec("kv", List.of(1), 0, null, LEASE_MS, true), 0)
                .join()
                .source();
    }

    private void pull(String source) {
        decode.pull("pull", new PullSpec("kv", List.of(2), List.of(source), 0, WAIT_MS, new Reader(0, 1)), 0)
                .join();
    }

    private PullStatus endOfPull() {
        return decode.pullStatus("pull", WAIT_MS).join();
    }

    private void skipMs(long ms) {
        clockNs.addAndGet(TimeUnit.MILLISECONDS.toNanos(ms));
    }
}
