package io.kvferry.path;

import io.kvferry.fabric.Doorbell;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.LongSupplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** It spins between the steps of a running transfer, and otherwise sleeps. */
final class WorkerThread implements Worker {
    private static final Logger log = LoggerFactory.getLogger(WorkerThread.class);
    private static final long SPIN_NS = 200_000;
    private static final int RETRY_MS = 1;
    private static final int IDLE_MS = 500;

    private final Duty duty;
    private final LongSupplier clockNs;
    private final Doorbell doorbell;
    private final Queue<Runnable> commands = new ConcurrentLinkedQueue<>();
    private final Thread thread;
    private volatile boolean closing;

    WorkerThread(String name, Duty duty, int maxEndpoints, Pulses pulses) {
        this.duty = duty;
        clockNs = pulses.clockNs;
        doorbell = new Doorbell(maxEndpoints);
        thread = Thread.ofPlatform().name(name).daemon().unstarted(() -> run(pulses.watch(name)));
    }

    @Override
    public void start() {
        thread.start();
    }

    @Override
    public void execute(Runnable command) {
        commands.add(command);
        doorbell.ring();
    }

    private void run(Pulses.Pulse pulse) {
        while (!closing) {
            try {
                work(pulse);
            } catch (RuntimeException e) {
                // Without this thread, no flow that has work in flight could ever become final.
                log.error("Unexpected failure", e);
                duty.onUnexpected(e, clockNs.getAsLong());
            }
        }
        pulse.retire();
    }

    @SuppressWarnings("ThreadPriorityCheck")
    private void work(Pulses.Pulse pulse) {
        long lastWorkNs = clockNs.getAsLong();
        while (!closing) {
            for (Runnable command = commands.poll(); command != null; command = commands.poll()) {
                command.run();
            }
            long nowNs = pulse.beat();
            if (duty.step(nowNs)) {
                lastWorkNs = clockNs.getAsLong();
            } else if (nowNs - lastWorkNs >= SPIN_NS || !duty.isInMidTransfer()) {
                doorbell.await(duty.endpoints(), duty.hasRetries() ? RETRY_MS : IDLE_MS);
            } else {
                // On few cores, what it is waiting for may be waiting for this one.
                Thread.yield();
            }
        }
    }

    @Override
    public void close() {
        closing = true;
        doorbell.ring();
        try {
            thread.join();
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            throw new IllegalStateException("interrupted while %s was still running".formatted(thread.getName()), e);
        }
        doorbell.close();
    }
}
