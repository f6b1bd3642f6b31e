package io.kvferry.api;

import com.sun.management.UnixOperatingSystemMXBean;
import io.kvferry.api.LoanTalk.Role;
import io.kvferry.api.UnixSocket.Packet;
import io.kvferry.peer.ClusterKey;
import io.kvferry.peer.Nonces;
import io.kvferry.pool.Code;
import io.kvferry.pool.Gate;
import io.kvferry.pool.Pool;
import io.kvferry.pool.Problem;
import io.kvferry.transfer.Node;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.stereotype.Component;
import tools.jackson.core.JacksonException;

/** Lets the nodes on this host map the engines' pools. Each loan is a connection, whose end is the loan's. */
@Component
class Lender implements UnixServer.Guests, AutoCloseable {
    private record Lendable(Pool pool, Deed deed, Gate loans, Set<UnixSocket> borrowers) {}

    private static final Logger log = LoggerFactory.getLogger(Lender.class);

    /** A borrower that is frozen cannot let go, and must not hold up the engine. It only ever reads. */
    private static final Duration RECALL_TIMEOUT = Duration.ofSeconds(1);

    private final ClusterKey key;
    private final Map<String, Lendable> byPoolId = new ConcurrentHashMap<>();
    private final Semaphore descriptors;
    private final Optional<UnixServer> server;

    Lender(Settings settings, Node node, ClusterKey key) {
        this.key = key;
        long maxDescriptors = ManagementFactory.getPlatformMXBean(UnixOperatingSystemMXBean.class)
                .getMaxFileDescriptorCount();
        descriptors = new Semaphore(Math.clamp(maxDescriptors / 2, 0, Integer.MAX_VALUE));
        server = settings.usesSameHost() ? listen(node.id()) : Optional.empty();
    }

    private Optional<UnixServer> listen(String nodeId) {
        try {
            return Optional.of(new UnixServer("loan", UnixSocket.listen(LoanTalk.socketNameOf(nodeId)), this));
        } catch (IOException e) {
            log.warn(
                    "Other nodes on this host will read over the fabric, since they cannot be listened for: {}",
                    e.getMessage());
            return Optional.empty();
        }
    }

    Deed newDeed() {
        return new Deed(descriptors, server.isPresent() ? null : "kvferry.same-host is off");
    }

    void offer(Pool pool, Deed deed) {
        byPoolId.put(pool.id(), new Lendable(pool, deed, new Gate(), ConcurrentHashMap.newKeySet()));
    }

    /** Blocks until the borrowers have let go, or should have. */
    void recall(Pool pool, Deed deed) {
        if (byPoolId.remove(pool.id()) instanceof Lendable lent) {
            CompletableFuture<Boolean> returned = lent.loans().close().thenApply(_ -> true);
            lent.borrowers().forEach(UnixSocket::stopSending);
            if (!returned.completeOnTimeout(false, RECALL_TIMEOUT.toMillis(), TimeUnit.MILLISECONDS)
                    .join()) {
                log.warn(
                        "Another node on this host still maps pool {}, and keeps its memory until it runs again",
                        pool.name());
            }
        }
        deed.close();
    }

    int loans() {
        return byPoolId.values().stream()
                .mapToInt(lent -> lent.borrowers().size())
                .sum();
    }

    @Override
    public void serve(UnixSocket borrower) {
        try (LoanTalk talk = new LoanTalk(borrower, key)) {
            talk.requireSameUser();
            String nonce = Nonces.hex(16);
            talk.say(new LoanTalk.Greeting(nonce));
            LoanTalk.Request request = talk.hear(LoanTalk.Request.class);
            talk.requireProof(Role.BORROWER, request.poolId(), nonce, request.proof());
            String proof = talk.proofOf(Role.LENDER, request.poolId(), request.nonce());
            try {
                lend(request.poolId(), proof, borrower, talk);
            } catch (Problem refusal) {
                talk.say(new LoanTalk.Terms(proof, refusal.detail(), 0, Map.of(), 0));
            }
        } catch (IOException | JacksonException e) {
            log.debug("A loan ended early: {}", e.getClass().getSimpleName());
        }
    }

    private void lend(String poolId, String proof, UnixSocket borrower, LoanTalk talk) throws IOException {
        if (!(byPoolId.get(poolId) instanceof Lendable lent)) {
            throw new Problem(Code.NO_PATH, "only a pool that an engine has attached can be mapped");
        }
        // In this order, a recall that comes meanwhile finds the borrower.
        lent.borrowers().add(borrower);
        try {
            if (lent.loans().tryEnter()) {
                try {
                    handOver(lent, proof, borrower, talk);
                    talk.awaitEnd();
                } finally {
                    lent.loans().leave();
                }
            }
        } finally {
            lent.borrowers().remove(borrower);
        }
    }

    private static void handOver(Lendable lent, String proof, UnixSocket borrower, LoanTalk talk) {
        // Read first, so that the packets have at least this revision's memory.
        int revision = lent.pool().revision();
        List<Packet> packets = lent.deed().retain();
        try {
            talk.say(new LoanTalk.Terms(proof, "", revision, lent.pool().segmentNumbers(), packets.size()));
            for (Packet packet : packets) {
                borrower.send(packet.toArray(), packet.fd());
            }
        } catch (IOException cutShort) {
            // As by a recall. The borrower has yet to unmap what it did get.
            borrower.stopSending();
        } finally {
            lent.deed().release();
        }
    }

    @Override
    public void turnAway(UnixSocket borrower, Problem why) {
        borrower.close();
    }

    @Override
    public void close() {
        server.ifPresent(UnixServer::close);
    }
}
