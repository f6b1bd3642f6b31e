package io.kvferry.path;

import io.kvferry.fabric.Domain;
import io.kvferry.fabric.Endpoint;
import io.kvferry.fabric.FabricException;
import io.kvferry.fabric.Nic;
import io.kvferry.memory.Device;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Slots on one NIC, and the thread that owns them. It gathers and sends, and receives and scatters, while the
 * provider's buffers keep the link busy. A lane with no free slot leaves messages in the fabric, which slows their
 * senders: there are no credits.
 */
final class Lane implements Worker.Duty, Endpoint.Completions, AutoCloseable {
    private final Nic nic;
    private final Map<UUID, Inbound> inbound;
    /** The last opened first: endpoints close before their slots are unmapped, and those before their domain. */
    private final Deque<Runnable> closers = new ArrayDeque<>();

    /** For receiving. Its tags follow the sender's. */
    private final SlotBank bank;

    private final Port receiving;
    /** On RDMA this is another, so that replacing it does not change the lane's address. */
    private final Port sending;

    private final Sender sender;
    private final Worker worker;
    private long stepNs;
    private volatile @Nullable Long lastArrivalNs;

    /** Its thread and its slots stay on the CPUs that the caller is on. */
    Lane(String name, Nic nic, Means means, Map<UUID, Inbound> inbound, Runnable onClogged) {
        this.nic = nic;
        this.inbound = inbound;
        boolean isRdma = means.isRdma();
        try {
            Domain domain = means.nics().openForMessages(nic);
            closers.push(domain::close);
            bank = SlotBank.open(domain, means, SlotBank.SLOTS);
            closers.push(bank::close);
            receiving = open(domain, means.traffic());
            sending = isRdma ? open(domain, means.traffic()) : receiving;
            sender = new Sender(
                    sending,
                    isRdma,
                    () -> SlotBank.open(domain, means, 0),
                    means.traffic().of(nic),
                    onClogged);
            closers.push(() -> {
                close(sending);
                sender.close();
            });
            listenOnAllSlots();
            worker = means.threads().newWorker(name, this, 2);
            closers.push(worker::close);
        } catch (RuntimeException e) {
            close();
            throw e;
        }
        worker.start();
    }

    private Port open(Domain domain, Traffic traffic) {
        Port port = new Port(domain, traffic);
        closers.push(() -> close(port));
        return port;
    }

    private static void close(Port port) {
        if (!port.close()) {
            throw new FabricException(port.outage());
        }
    }

    Nic nic() {
        return nic;
    }

    /** Null while its NIC is out of use. */
    @Nullable
    String address() {
        return receiving.endpoint() instanceof Endpoint endpoint ? endpoint.address() : null;
    }

    @Nullable
    Long lastArrivalNs() {
        return lastArrivalNs;
    }

    String outage() {
        return "%s is out of use: %s".formatted(nic, receiving.outage());
    }

    /** Any thread may ask. */
    LaneStatus status() {
        return new LaneStatus(
                nic, address() == null ? outage() : null, SlotBank.SLOTS, sender.busySlots(), sender.queuedPeers());
    }

    void prepare(Device device) {
        bank.staging().copierFor(device);
        sender.prepare(device);
    }

    void send(Outbound outbound, Outbound.Route route) {
        worker.execute(() -> sender.add(outbound, route));
    }

    @Override
    public boolean step(long nowNs) {
        stepNs = nowNs;
        boolean advanced = poll(receiving, nowNs);
        if (sending != receiving) {
            advanced |= poll(sending, nowNs);
        }
        return sender.advance(nowNs) || advanced;
    }

    private boolean poll(Port port, long nowNs) {
        try {
            if (port.reopenIfDue(nowNs) && port == receiving) {
                listenOnAllSlots();
            }
            return port.endpoint() instanceof Endpoint endpoint && endpoint.poll(this) > 0;
        } catch (FabricException e) {
            giveUp(port, e, nowNs);
            return true;
        }
    }

    private void giveUp(Port port, RuntimeException cause, long nowNs) {
        port.closeUntilLater(String.valueOf(cause.getMessage()), nowNs);
        if (port == sending) {
            sender.onEndpointGone();
        }
    }

    @Override
    public void onUnexpected(RuntimeException cause, long nowNs) {
        Stream.of(receiving, sending).distinct().forEach(port -> giveUp(port, cause, nowNs));
    }

    @Override
    public boolean isInMidTransfer() {
        return sender.hasWork() || !inbound.isEmpty();
    }

    @Override
    public boolean hasRetries() {
        return sender.hasWork();
    }

    @Override
    public List<Endpoint> endpoints() {
        return Port.endpointsOf(Stream.of(receiving, sending).distinct());
    }

    private void listenOnAllSlots() {
        bank.slots().forEach(this::listenOn);
    }

    private void listenOn(Slot slot) {
        if (receiving.endpoint() instanceof Endpoint endpoint) {
            endpoint.receive(slot.bytes(), slot.descriptor(), slot.tag());
        }
    }

    @Override
    public void onCompleted(int tag, int lengthBytes) {
        if (tag < SlotBank.SLOTS) {
            sender.onCompleted(tag, lengthBytes);
            return;
        }
        lastArrivalNs = stepNs;
        Slot slot = bank.slots().get(tag - SlotBank.SLOTS);
        if (lengthBytes >= Slot.HEADER_BYTES && inbound.get(slot.ticket()) instanceof Inbound expected) {
            expected.unpack(slot, lengthBytes, bank.staging());
        }
        listenOn(slot);
    }

    /** A broken message cannot be trusted to name its pull. That will stall, and ask again. */
    @Override
    public void onFailed(int tag, String cause) {
        if (tag < SlotBank.SLOTS) {
            sender.onFailed(tag, cause);
        } else {
            listenOn(bank.slots().get(tag - SlotBank.SLOTS));
        }
    }

    /** Blocks. A step that fails keeps all that it might still use. */
    @Override
    public void close() {
        closers.forEach(Runnable::run);
    }
}
