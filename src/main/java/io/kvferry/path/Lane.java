package io.kvferry.path;

import io.kvferry.fabric.Endpoint;
import io.kvferry.fabric.Fabric;
import io.kvferry.memory.Device;
import io.kvferry.memory.Staging;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.UUID;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.Consumer;
import java.util.function.LongSupplier;
import java.util.stream.IntStream;

/**
 * One endpoint, its slots, and the thread that owns them. It gathers and sends, and receives and scatters, while the
 * provider's buffers keep the link busy. A lane with no free slot leaves messages in the fabric, which slows their
 * senders: there are no credits.
 */
final class Lane implements AutoCloseable {
    private static final int SEND_SLOTS = 8;
    private static final int RECEIVE_SLOTS = 8;
    /** The next chunk of a running transfer is due sooner than a sleeping thread would wake. */
    private static final long SPIN_NS = 200_000;

    private static final int RETRY_MS = 1;
    private static final int IDLE_MS = 1000;

    private final Staging staging;
    private final Endpoint endpoint;
    private final List<Slot> slots;
    private final Sender sender;
    private final Map<UUID, Inbound> inbound;
    private final LongSupplier clockNs;
    private final Queue<Runnable> commands = new ConcurrentLinkedQueue<>();
    private final Thread thread;
    private volatile boolean closing;

    Lane(String name, Fabric fabric, Map<UUID, Inbound> inbound, LongSupplier clockNs, Consumer<Throwable> onBroken) {
        this.inbound = inbound;
        this.clockNs = clockNs;
        endpoint = fabric.openEndpoint();
        staging = new Staging((long) (SEND_SLOTS + RECEIVE_SLOTS) * Slot.SIZE_BYTES);
        slots = IntStream.range(0, SEND_SLOTS + RECEIVE_SLOTS)
                .mapToObj(index -> Slot.at(index, staging.bytes()))
                .toList();
        sender = new Sender(endpoint, staging, slots.subList(0, SEND_SLOTS));
        thread = Thread.ofPlatform()
                .name(name)
                .daemon()
                .uncaughtExceptionHandler((_, cause) -> onBroken.accept(cause))
                .start(this::run);
    }

    String address() {
        return endpoint.address();
    }

    void prepare(Device device) {
        staging.copierFor(device);
    }

    void send(Outbound outbound, String address) {
        commands.add(() -> sender.add(outbound, address));
        endpoint.wake();
    }

    private void run() {
        Completions completions = new Completions();
        slots.subList(SEND_SLOTS, slots.size()).forEach(this::listenOn);
        long lastWorkNs = clockNs.getAsLong();
        while (!closing) {
            for (Runnable command = commands.poll(); command != null; command = commands.poll()) {
                command.run();
            }
            int completed = endpoint.poll(completions);
            long nowNs = clockNs.getAsLong();
            if (sender.advance(nowNs) || completed > 0) {
                lastWorkNs = clockNs.getAsLong();
            } else if (nowNs - lastWorkNs >= SPIN_NS || (!sender.hasWork() && inbound.isEmpty())) {
                endpoint.await(sender.hasWork() ? RETRY_MS : IDLE_MS);
            }
        }
    }

    private void listenOn(Slot slot) {
        endpoint.receive(slot.bytes(), slot.tag());
    }

    private final class Completions implements Endpoint.Completions {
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

        /** A broken message cannot be trusted to name its pull, which learns from its link or its timeout. */
        @Override
        public void onFailed(int tag, String cause) {
            if (tag < SEND_SLOTS) {
                sender.onCompleted(tag, cause);
            } else {
                listenOn(slots.get(tag));
            }
        }
    }

    /** Blocks. The endpoint closes before its slots are unmapped. */
    @Override
    public void close() {
        closing = true;
        endpoint.wake();
        try {
            thread.join();
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            return;
        }
        endpoint.close();
        staging.close();
    }
}
