package io.kvferry.bench;

import io.kvferry.layout.BlockTable;
import io.kvferry.layout.Plan;
import io.kvferry.layout.Runs;
import io.kvferry.layout.Side;
import io.kvferry.memory.Copier;
import io.kvferry.memory.CudaDevice;
import io.kvferry.memory.Device;
import io.kvferry.memory.Host;
import io.kvferry.memory.Staging;
import io.kvferry.path.Slots;
import io.kvferry.path.Transport;
import io.kvferry.registration.Registration;
import java.util.List;
import java.util.Queue;
import java.util.TreeSet;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.Stream;

/** The packed path's gather and scatter, each alone, on one lane and on a node's lanes. Takes a memory's name. */
public final class CopyStages {
    private static final int ROUNDS = 21;

    private CopyStages() {}

    public static void main(String[] memory) throws Exception {
        Device device = Device.named(memory[0]);
        int nodesLanes = Transport.defaultLaneCount();
        Slots sizes = device instanceof CudaDevice ? Slots.forVram(nodesLanes, Host.totalBytes()) : Slots.SMALL;
        Rank rank = new Rank(device.allocate(Rank.LAYOUT.sizeBytes()), _ -> Registration.none(""));
        Plan plan = new Plan(Rank.MATCH, Rank.REQUEST, sizes.sizeBytes());
        try (ExecutorService threads = Executors.newCachedThreadPool()) {
            for (int lanes : new TreeSet<>(List.of(1, nodesLanes))) {
                List<Staging> slots = Stream.generate(() -> new Staging(plan.chunkBytes()))
                        .limit(lanes)
                        .toList();
                for (Copier.Direction direction : Copier.Direction.values()) {
                    double[] rates = new double[ROUNDS];
                    for (int round = 0; round < ROUNDS; round++) {
                        rates[round] = gbPerS(rank, plan, direction, slots, threads);
                    }
                    System.out.printf(
                            "%s of 8 KiB pages in %s, on %s lanes: %.1f GB/s%n",
                            direction, memory[0], lanes, Medians.of(rates));
                }
            }
        }
    }

    private static double gbPerS(
            Rank rank, Plan plan, Copier.Direction direction, List<Staging> slots, ExecutorService threads)
            throws Exception {
        BlockTable blocks = rank.shuffled();
        Side side = direction == Copier.Direction.GATHER ? Side.SOURCE : Side.TARGET;
        Queue<Plan.Chunk> chunks = new ConcurrentLinkedQueue<>(Runs.chunksOf(plan));
        long startNs = System.nanoTime();
        List<? extends Future<?>> lanes = slots.stream()
                .map(slot -> threads.submit(() -> {
                    for (Plan.Chunk chunk = chunks.poll(); chunk != null; chunk = chunks.poll()) {
                        rank.group.copy(plan, chunk, side, blocks, direction, slot, 0);
                    }
                }))
                .toList();
        for (Future<?> lane : lanes) {
            lane.get();
        }
        return (double) plan.sizeBytes() / (System.nanoTime() - startNs);
    }
}
