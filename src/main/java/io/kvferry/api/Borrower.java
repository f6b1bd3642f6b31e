package io.kvferry.api;

import io.kvferry.api.LoanTalk.Role;
import io.kvferry.api.UnixSocket.Packet;
import io.kvferry.memory.CudaDevice;
import io.kvferry.memory.Host;
import io.kvferry.memory.Segment;
import io.kvferry.path.Loan;
import io.kvferry.path.Neighbours;
import io.kvferry.peer.Addresses;
import io.kvferry.peer.ClusterKey;
import io.kvferry.peer.Nonces;
import io.kvferry.peer.Peer;
import io.kvferry.pool.Code;
import io.kvferry.pool.Group;
import io.kvferry.pool.Pool;
import io.kvferry.pool.Problem;
import io.kvferry.transfer.Failure;
import java.io.IOException;
import java.time.Duration;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.SequencedMap;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Maps the pools that other nodes on this host lend. Each loan has a thread, which unmaps it when its lender hangs up.
 */
final class Borrower implements Neighbours, AutoCloseable {
    /** VRAM is mapped for the GPU that will copy from it, so no context is made on its own GPU. */
    private record Want(String poolId, Optional<CudaDevice> gpu) {}

    private static final Logger log = LoggerFactory.getLogger(Borrower.class);
    private static final int MAX_LOANS = 1024;

    /** What kept a pool from being mapped may pass. */
    private static final Duration REST = Duration.ofMinutes(1);

    private final ClusterKey key;
    private final boolean allowsSameGpu;
    private final LongSupplier clockNs;
    private final Map<Want, Errand> errands = new HashMap<>();

    /** Most are the pools of other hosts. */
    private final SequencedMap<Want, Long> refusedAtNs = new LinkedHashMap<>();

    private final ExecutorService threads = Executors.newThreadPerTaskExecutor(
            Thread.ofPlatform().name("kvferry-borrower-", 0).daemon().factory());

    Borrower(ClusterKey key, boolean allowsSameGpu, LongSupplier clockNs) {
        this.allowsSameGpu = allowsSameGpu;
        this.clockNs = clockNs;
        this.key = key;
    }

    @Override
    public synchronized Optional<Loan> borrow(Addresses.Source source, int revision, Pool target) {
        Want want = new Want(source.offer().poolId(), gpuOf(target));
        if (errands.get(want) instanceof Errand errand && errand.loan instanceof Loan loan) {
            if (loan.hasFailed()) {
                rest(want);
            } else if (loan.revision() >= revision) {
                return Optional.of(loan).filter(Loan::tryRetain);
            }
            errands.remove(want);
            errand.end();
        }
        if (!errands.containsKey(want) && !isResting(want) && errands.size() < MAX_LOANS && !threads.isShutdown()) {
            Errand fresh = new Errand(want, source.peer());
            errands.put(want, fresh);
            threads.execute(fresh::run);
        }
        return Optional.empty();
    }

    private static Optional<CudaDevice> gpuOf(Pool pool) {
        for (Group group : pool.groups().values()) {
            if (group.device() instanceof CudaDevice gpu) {
                return Optional.of(gpu);
            }
        }
        return Optional.empty();
    }

    synchronized int loans() {
        return (int)
                errands.values().stream().filter(errand -> errand.loan != null).count();
    }

    private synchronized void onEnded(Errand errand) {
        errands.remove(errand.want, errand);
        if (errand.loan == null) {
            rest(errand.want);
        }
    }

    private void rest(Want want) {
        refusedAtNs.putLast(want, clockNs.getAsLong());
    }

    private boolean isResting(Want want) {
        while (!refusedAtNs.isEmpty()
                && clockNs.getAsLong() - refusedAtNs.firstEntry().getValue() > REST.toNanos()) {
            refusedAtNs.pollFirstEntry();
        }
        return refusedAtNs.containsKey(want);
    }

    private final class Errand {
        final Want want;
        final Peer lender;
        final EngineMemory memory;
        volatile @Nullable Loan loan;
        private final CompletableFuture<UnixSocket> connected = new CompletableFuture<>();

        Errand(Want want, Peer lender) {
            this.want = want;
            this.lender = lender;
            memory = new EngineMemory(this::gpuFor);
        }

        private CudaDevice gpuFor(UUID sourceGpu) {
            CudaDevice gpu = want.gpu()
                    .orElseThrow(() -> new Problem(Code.NO_PATH, "it is in VRAM, and the pool that pulls is not"));
            if (gpu.uuid().equals(sourceGpu) && !allowsSameGpu) {
                throw new Problem(
                        Code.NO_PATH,
                        "both pools are on one GPU, where copies take turns with its engines. kvferry.same-gpu allows that");
            }
            return gpu;
        }

        void run() {
            try (UnixSocket socket = UnixSocket.connect(LoanTalk.socketNameOf(lender.id()))) {
                connected.complete(socket);
                hold(socket);
            } catch (IOException notOnThisHost) {
                log.debug("The node at {} is no neighbour: {}", lender.authority(), notOnThisHost.getMessage());
            } finally {
                onEnded(this);
            }
        }

        /** Hangs up only once it has unmapped, which is what the lender waits for. */
        private void hold(UnixSocket socket) {
            try (LoanTalk talk = new LoanTalk(socket, key)) {
                try {
                    loan = map(talk);
                    log.info("Mapped a pool of the node at {}", lender.authority());
                    talk.awaitEnd();
                } finally {
                    unmap();
                }
            } catch (IOException | RuntimeException e) {
                if (loan == null) {
                    log.info(
                            "A pool of the node at {} is on this host, but will be read over the fabric: {}",
                            lender.authority(),
                            e.getMessage());
                }
            }
        }

        private void unmap() {
            if (loan instanceof Loan made) {
                made.close().join();
            }
            try {
                Segment.closeAll(memory.segments());
            } catch (RuntimeException e) {
                log.error("A pool of the node at {} could not be unmapped: {}", lender.authority(), e.getMessage());
            }
        }

        private Loan map(LoanTalk talk) throws IOException {
            talk.requireSameUser();
            String nonce = Nonces.hex(16);
            String proof = talk.proofOf(
                    Role.BORROWER,
                    want.poolId(),
                    talk.hear(LoanTalk.Greeting.class).nonce());
            talk.say(new LoanTalk.Request(want.poolId(), nonce, proof));
            LoanTalk.Terms terms = talk.hear(LoanTalk.Terms.class);
            talk.requireProof(Role.LENDER, want.poolId(), nonce, terms.proof());
            if (!terms.refusal().isEmpty()) {
                throw new IOException(Failure.printable(terms.refusal()));
            }
            for (int i = 0; i < terms.packets(); i++) {
                try (Packet packet = talk.nextPacket()) {
                    memory.take((AttachMessage.OfMemory) LoanTalk.read(packet, AttachMessage.class), packet.fd());
                }
            }
            if (want.gpu().isPresent() && memory.segments().stream().allMatch(own -> own.device() == Host.MEMORY)) {
                throw new IOException("it is in host memory, and the pool that pulls is in VRAM");
            }
            Map<String, List<Segment>> groups = new HashMap<>();
            terms.segmentsByGroup()
                    .forEach((group, numbers) -> groups.put(
                            group, numbers.stream().map(memory.segments()::get).toList()));
            return new Loan(terms.revision(), groups);
        }

        void end() {
            var _ = connected.thenAccept(UnixSocket::stopReceiving);
        }
    }

    /** All pulls have ended by now. */
    @Override
    public void close() {
        synchronized (this) {
            threads.shutdown();
            errands.values().forEach(Errand::end);
        }
        threads.close();
    }
}
