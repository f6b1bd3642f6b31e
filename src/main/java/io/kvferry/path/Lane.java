package io.kvferry.path;

import io.kvferry.fabric.Domain;
import io.kvferry.fabric.Endpoint;
import io.kvferry.fabric.Nic;
import io.kvferry.memory.Device;
import io.kvferry.memory.Staging;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * One endpoint, its slots, and the thread that owns them. It gathers and sends, and receives and scatters, while the
 * provider's buffers keep the link busy. A lane with no free slot leaves messages in the fabric, which slows their
 * senders: there are no credits.
 */
final class Lane implements Worker.Duty, Endpoint.Completions, AutoCloseable {
    private static final int SEND_SLOTS = 8;
    private static final int RECEIVE_SLOTS = 8;

    private final Nic nic;
    private final Map<UUID, Inbound> inbound;
    private final Consumer<Throwable> onBroken;
    /** The last opened first: the endpoint closes before its slots are unmapped, and they before their domain. */
    private final Deque<Runnable> closers = new ArrayDeque<>();

    private final Staging staging;
    private final Endpoint endpoint;
    private final List<Slot> slots;
    private final Sender sender;
    private final Worker worker;
    private volatile @Nullable RuntimeException breakage;

    /** Its thread and its slots stay on the CPUs that the caller is on. */
    Lane(String name, Nic nic, Means means, Map<UUID, Inbound> inbound, Consumer<Throwable> onBroken) {
        this.nic = nic;
        this.inbound = inbound;
        this.onBroken = onBroken;
        try {
            Domain domain = means.fabric().open(nic, nic.messages());
            closers.push(domain::close);
            staging = new Staging((long) (SEND_SLOTS + RECEIVE_SLOTS) * Slot.SIZE_BYTES);
            closers.push(staging::close);
            long descriptor = means.registrar().registerSlots(domain, staging.segment());
            slots = IntStream.range(0, SEND_SLOTS + RECEIVE_SLOTS)
                    .mapToObj(index -> Slot.at(index, staging.bytes(), descriptor))
                    .toList();
            endpoint = domain.openEndpoint();
            closers.push(endpoint::close);
            slots.subList(SEND_SLOTS, slots.size()).forEach(this::listenOn);
            sender = new Sender(
                    endpoint,
                    staging,
                    slots.subList(0, SEND_SLOTS),
                    means.traffic().of(nic));
            worker = new Worker(name, this, 1, means.clockNs());
            closers.push(worker::close);
        } catch (RuntimeException e) {
            close();
            throw e;
        }
        worker.start();
    }

    Nic nic() {
        return nic;
    }

    String address() {
        return endpoint.address();
    }

    boolean isBroken() {
        return breakage != null;
    }

    void prepare(Device device) {
        staging.copierFor(device);
    }

    void send(Outbound outbound, Outbound.Route route) {
        worker.execute(() -> sender.add(outbound, route));
    }

    @Override
    public boolean step(long nowNs) {
        if (breakage instanceof RuntimeException cause) {
            sender.abandonAll(String.valueOf(cause.getMessage()), nowNs);
            return false;
        }
        try {
            int completed = endpoint.poll(this);
            return sender.advance(nowNs) || completed > 0;
        } catch (RuntimeException e) {
            breakage = e;
            onBroken.accept(e);
            return true;
        }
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
        return isBroken() ? List.of() : List.of(endpoint);
    }

    private void listenOn(Slot slot) {
        endpoint.receive(slot.bytes(), slot.descriptor(), slot.tag());
    }

    @Override
    public void onCompleted(int tag, int lengthBytes) {
        if (tag < SEND_SLOTS) {
            sender.onCompleted(tag, null);
            return;
        }
        Slot slot = slots.get(tag);
        if (lengthBytes >= Slot.HEADER_BYTES && inbound.get(slot.ticket()) instanceof Inbound expected) {
            expected.unpack(slot, lengthBytes, staging);
        }
        listenOn(slot);
    }

    /** A broken message cannot be trusted to name its pull. Its sender tries again, or the pull times out. */
    @Override
    public void onFailed(int tag, String cause) {
        if (tag < SEND_SLOTS) {
            sender.onCompleted(tag, cause);
        } else {
            listenOn(slots.get(tag));
        }
    }

    /** Blocks. A step that fails keeps all that it might still use. */
    @Override
    public void close() {
        closers.forEach(Runnable::run);
    }
}
