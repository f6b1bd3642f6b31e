package io.kvferry.bench;

import com.sun.management.ThreadMXBean;
import io.kvferry.layout.BlockTable;
import io.kvferry.layout.Fragmenter;
import io.kvferry.memory.Host;
import io.kvferry.memory.Segment;
import io.kvferry.path.Checksums;
import io.kvferry.path.Crossing;
import io.kvferry.path.Flow;
import io.kvferry.path.Threads;
import io.kvferry.path.Transport;
import io.kvferry.path.Worker;
import io.kvferry.peer.Message;
import java.lang.management.ManagementFactory;
import java.util.Optional;
import java.util.concurrent.ExecutorService;

/** The direct path's own cost, from two lists of blocks to the last completion, on one thread and an idle fabric. */
public final class DirectOverhead implements Threads, Worker, Flow.Listener {
    private static final int REQUESTS_IN_ROUND = 200;
    private static final int ROUNDS = 11;

    private final IdleFabric fabric = new IdleFabric();
    private final Transport transport = new Transport(fabric, new Transport.Options(1, Checksums.PACKED), this);
    private final Rank rank = new Rank(
            new Segment(Host.MEMORY, Segment.Kind.PLAIN, 0, Rank.LAYOUT.sizeBytes(), () -> {}),
            segments -> transport.prepare("p", segments));
    private Duty crew;
    private boolean hasArrived;

    public static void main(String[] none) {
        new DirectOverhead().measure();
    }

    private void measure() {
        Optional<Message.Initiators> reader = transport.direct().initiatorsFor(rank.group);
        Message.GroupSketch source = transport.sketchOf(rank.pool).groups().get("kv");
        Crossing crossing =
                new Crossing(transport, rank.group, reader, source, transport.reachOf(rank.pool, "kv", 1, reader));
        ThreadMXBean threads = ManagementFactory.getPlatformMXBean(ThreadMXBean.class);
        double[] millionsPerS = new double[ROUNDS];
        double[] bytesPerRead = new double[ROUNDS];
        for (int round = 0; round < ROUNDS; round++) {
            BlockTable from = rank.shuffled();
            BlockTable to = rank.shuffled();
            fabric.reads = 0;
            long allocatedBytes = threads.getCurrentThreadAllocatedBytes();
            long startNs = nowNs();
            for (int request = 0; request < REQUESTS_IN_ROUND; request++) {
                pull(crossing, from, to);
            }
            millionsPerS[round] = 1e3 * (double) fabric.reads / (double) (nowNs() - startNs);
            bytesPerRead[round] =
                    (double) (threads.getCurrentThreadAllocatedBytes() - allocatedBytes) / (double) fabric.reads;
        }
        System.out.printf(
                "Direct path on an idle fabric: %.1f million reads a second, %.2f bytes allocated for each%n",
                Medians.of(millionsPerS), Medians.of(bytesPerRead));
    }

    private void pull(Crossing crossing, BlockTable from, BlockTable to) {
        Crossing.Want want = new Crossing.Want(
                Rank.MATCH,
                Rank.REQUEST,
                to,
                maxBytes -> new Fragmenter(Rank.MATCH).of(Rank.REQUEST, from, to, maxBytes));
        Flow flow = crossing.choose(want, Optional.empty()).starter().apply(this);
        for (hasArrived = false; !hasArrived; ) {
            crew.step(nowNs());
        }
        flow.stop().join();
    }

    @Override
    public void onArrived() {
        hasArrived = true;
    }

    @Override
    public void onFailed(Throwable cause) {
        throw new IllegalStateException(cause);
    }

    @Override
    public long nowNs() {
        return System.nanoTime();
    }

    /** The crew's is made last. */
    @Override
    public Worker newWorker(String name, Duty duty, int maxEndpoints) {
        crew = duty;
        return this;
    }

    @Override
    public ExecutorService newQueue(String name) {
        return Threads.on(this::nowNs).newQueue(name);
    }

    @Override
    public void start() {}

    @Override
    public void execute(Runnable command) {
        command.run();
    }

    @Override
    public void close() {}
}
