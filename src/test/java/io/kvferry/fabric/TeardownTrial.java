package io.kvferry.fabric;

import io.kvferry.memory.Host;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;

/** One end closes in the middle of a long message, which can crash ofi_rxm. This runs on Soft-RoCE. */
public final class TeardownTrial implements Endpoint.Completions {
    public static final String PASSED = "every close was survived";

    /** Just too long for ofi_rxm to copy, so the receiver reads it. */
    private static final int MESSAGE_BYTES = 132 << 10;

    private static final int RECEIVES = 64;

    private final Domain domain;
    private final MemorySegment bytes = Host.MEMORY.allocate(MESSAGE_BYTES).bytes();
    private final long descriptor;
    private int completions;

    private TeardownTrial() {
        Fabric fabric = TestFabric.open(Provider.VERBS, Path.of("/"), "rxe0");
        Nic nic = fabric.nics().getFirst();
        domain = fabric.open(nic, nic.messages());
        Domain.Memory memory =
                new Domain.Memory(Domain.Iface.SYSTEM, 0, bytes.address(), MESSAGE_BYTES, Domain.NO_FD, 0);
        descriptor = domain.register(memory, Access.SLOTS).descriptor();
    }

    public static void main(String[] arguments) throws InterruptedException {
        TeardownTrial trial = new TeardownTrial();
        trial.theOnlySenderClosesBeforeAReceiveIsPosted();
        TeardownTrial other = new TeardownTrial();
        for (int round = 0; round < 6; round++) {
            trial.theReceiverClosesWhileMessagesKeepComing(other);
        }
        System.out.println(PASSED);
    }

    private void theOnlySenderClosesBeforeAReceiveIsPosted() {
        Endpoint receiver = domain.openEndpoint();
        Endpoint sender = domain.openEndpoint();
        deliver(sender, receiver);

        send(sender, receiver);
        pollFor(Duration.ofSeconds(1), receiver, sender);
        sender.close();
        pollFor(Duration.ofSeconds(2), receiver);

        deliver(domain.openEndpoint(), receiver);
    }

    /** The sender has a domain of its own, as its thread must. */
    private void theReceiverClosesWhileMessagesKeepComing(TeardownTrial other) throws InterruptedException {
        Endpoint receiver = domain.openEndpoint();
        for (int tag = 0; tag < RECEIVES; tag++) {
            receiver.receive(bytes, descriptor, tag);
        }
        Thread sending = Thread.ofPlatform().start(() -> other.keepSending(receiver.address()));
        for (completions = 0; completions < 2; ) {
            receiver.poll(this);
        }
        receiver.close();
        sending.interrupt();
        sending.join();
    }

    private void keepSending(String address) {
        try (Endpoint sender = domain.openEndpoint()) {
            long peer = sender.resolve(address);
            completions = 0;
            for (int sent = 0; !Thread.interrupted(); sender.poll(this)) {
                if (sent < completions + 2 && sender.trySend(bytes, descriptor, peer, 0)) {
                    sent++;
                }
            }
        } catch (FabricException | AssertionError expected) {
            // The receiver has gone.
        }
    }

    private void deliver(Endpoint sender, Endpoint receiver) {
        completions = 0;
        receiver.receive(bytes, descriptor, 0);
        send(sender, receiver);
        while (completions < 2) {
            pollFor(Duration.ofMillis(10), receiver, sender);
        }
    }

    private void send(Endpoint sender, Endpoint receiver) {
        long peer = sender.resolve(receiver.address());
        while (!sender.trySend(bytes, descriptor, peer, 0)) {
            pollFor(Duration.ofMillis(10), receiver, sender);
        }
    }

    private void pollFor(Duration time, Endpoint... endpoints) {
        for (Instant end = Instant.now().plus(time); Instant.now().isBefore(end); ) {
            for (Endpoint endpoint : endpoints) {
                endpoint.poll(this);
            }
        }
    }

    @Override
    public void onCompleted(int tag, int lengthBytes) {
        completions++;
    }

    @Override
    public void onFailed(int tag, String cause) {
        throw new AssertionError(cause);
    }
}
