package io.kvferry.api;

import io.kvferry.fabric.Provider;
import io.kvferry.layout.PoolLayout;
import io.kvferry.memory.Host;
import io.kvferry.memory.Segment;
import io.kvferry.path.Checksums;
import io.kvferry.path.Loan;
import io.kvferry.path.Threads;
import io.kvferry.path.Transport;
import io.kvferry.peer.ClusterKey;
import io.kvferry.peer.Nonces;
import io.kvferry.peer.Peer;
import io.kvferry.pool.Pool;
import io.kvferry.registration.Registrar;
import io.kvferry.transfer.Conductor;
import io.kvferry.transfer.Limits;
import io.kvferry.transfer.Node;
import io.kvferry.transfer.State;
import io.kvferry.transfer.Tally;
import io.kvferry.transfer.Timeline;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.IntStream;
import reactor.netty.DisposableServer;
import reactor.netty.http.server.HttpServer;
import reactor.netty.resources.LoopResources;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.json.JsonMapper;

/**
 * A throwaway node that pulls from itself, on loopback and under a token that nobody has. It shares only code with the
 * real one, so it leaves no trace in that one's metrics, events or NICs.
 */
final class Understudy implements AutoCloseable {
    private static final int ROUNDS = 8;
    private static final int BLOCKS = 64;
    private static final int WAIT_MS = 20_000;
    private static final String POOL = """
            {"model": "warm-up", "blocks": %s, "layout": {"layers": 64, "kv_heads": 1, "parts": 2, "dtype": "bf16",
             "cell_bytes": 64, "block_tokens": 16, "order": "LBHNK"}}""".formatted(2 * BLOCKS);

    private final JsonMapper json;
    private final PoolLayout layout;
    private final Segment memory;
    private final Conductor conductor = new Conductor();
    private final Transport transport;
    private final String token = Nonces.hex(16);
    private final Node node;
    private final LineCalls calls;
    private Optional<Loan> loan = Optional.empty();

    static void play(FabricChoices real, JsonMapper json, LoopResources eventLoops) throws InterruptedException {
        FabricChoices tcp = new FabricChoices(real.library(), Provider.TCP, List.of(), real.dmabuf(), real.hostRoot());
        try (Registrar registrar = tcp.selfTest(tcp.openFabric(InetAddress.getLoopbackAddress()));
                Understudy understudy = new Understudy(registrar, json, eventLoops)) {
            DisposableServer server = HttpServer.create()
                    .runOn(eventLoops)
                    .bindAddress(() -> new InetSocketAddress(InetAddress.getLoopbackAddress(), 0))
                    .handle((_, response) -> new PeerSockets(understudy.node).upgrade("itself", response))
                    .bindNow();
            try {
                understudy.pullAll(new Peer(understudy.node.id(), server.host(), server.port(), false));
            } finally {
                server.disposeNow();
            }
        }
    }

    private Understudy(Registrar registrar, JsonMapper json, LoopResources eventLoops) {
        this.json = json;
        layout = json.readValue(POOL, PoolRequest.class).toAllocate();
        memory = Host.MEMORY.allocate(layout.group(PoolLayout.DEFAULT_NAME).endBytes());
        transport = new Transport(registrar, new Transport.Options(1, Checksums.PACKED), Threads.on(System::nanoTime));
        ClusterKey key = new ClusterKey(token);
        node = new Node(
                Nonces.hex(8),
                key,
                transport,
                (_, _, _) -> loan.filter(Loan::tryRetain),
                new PeerDialer(eventLoops, key, Optional.empty()),
                new Timeline(conductor, System::nanoTime),
                Limits.forHeap(Runtime.getRuntime().maxMemory()),
                new Tally() {});
        calls = new LineCalls(node, key, json, _ -> {});
    }

    private void pullAll(Peer self) throws InterruptedException {
        Pool pool = new Pool(
                node.newIdentity("kv", self),
                new Pool.Attached(),
                layout,
                List.of(memory),
                own -> transport.prepare("kv", own));
        node.addPool(pool).join();
        try {
            for (int round = 0; round < ROUNDS; round++) {
                boolean isMapped = round % 4 == 3;
                loan = isMapped
                        ? Optional.of(new Loan(0, Map.of(PoolLayout.DEFAULT_NAME, List.of(memory))))
                        : Optional.empty();
                pull(pool, "round-" + round);
            }
        } finally {
            node.hangUp().join();
            node.removePool(pool).thenCompose(_ -> pool.close(Runnable::run)).join();
        }
    }

    private void pull(Pool pool, String id) throws InterruptedException {
        String address = pool.address();
        call("PUT offer", id, 0, Map.of("pool", address, "blocks", everyOtherBlock(0)));
        JsonNode last = call(
                "PUT pull",
                id,
                WAIT_MS,
                Map.of("pool", address, "blocks", everyOtherBlock(1), "sources", List.of(address + "/" + id)));
        call("GET events", address, 0, Map.of());
        if (!last.path("state").asString().equals(State.DONE.toString())) {
            throw new IllegalStateException("a pull ended as " + last);
        }
    }

    private static int[] everyOtherBlock(int first) {
        return IntStream.range(0, BLOCKS).map(i -> first + 2 * i).toArray();
    }

    private JsonNode call(String call, String id, int waitMs, Map<String, Object> body) throws InterruptedException {
        String head = json.writeValueAsString(new LineCalls.Head(call, token, id, null, null, waitMs));
        return json.readTree(
                calls.answer((head + "\n" + json.writeValueAsString(body)).getBytes(StandardCharsets.UTF_8)));
    }

    @Override
    public void close() {
        transport.close();
        conductor.shutdown();
    }
}
