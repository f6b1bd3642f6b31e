package io.kvferry.bench;

import io.kvferry.fabric.Endpoint;
import io.kvferry.fabric.Fabric;
import io.kvferry.fabric.Nic;
import io.kvferry.fabric.TestFabric;
import io.kvferry.memory.Host;
import io.kvferry.memory.Segment;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.Predicate;
import java.util.stream.Stream;

/**
 * What libfabric's tcp provider can do on loopback with no gather, scatter, checksum or protocol: contiguous host memory
 * goes straight into its place. Takes sizes in bytes, and prints for each the best GB/s of all numbers of endpoints.
 */
public final class Ceiling {
    private static final long MAX_MEMORY_BYTES = 1L << 30;
    private static final int DEPTH = 2;
    private static final int ROUNDS = 5;

    private Ceiling() {}

    public static void main(String[] sizes) throws Exception {
        Fabric fabric = TestFabric.tcp();
        int mostPairs = Math.clamp(Runtime.getRuntime().availableProcessors() / 2, 1, 16);
        List<Pair> pairs = Stream.generate(() -> new Pair(open(fabric), open(fabric)))
                .limit(mostPairs)
                .toList();
        try (Segment source = Host.MEMORY.allocate(MAX_MEMORY_BYTES);
                Segment target = Host.MEMORY.allocate(MAX_MEMORY_BYTES);
                ExecutorService threads = Executors.newCachedThreadPool()) {
            gbPerS(pairs, source.bytes(), target.bytes(), 64 << 10, threads); // Connects, and has the loop compiled.
            Map<Long, Double> bestBySize = new HashMap<>();
            for (String size : sizes) {
                long sizeBytes = Math.min(Long.parseLong(size), MAX_MEMORY_BYTES);
                if (!bestBySize.containsKey(sizeBytes)) {
                    MemorySegment from = source.bytes().asSlice(0, sizeBytes);
                    bestBySize.put(sizeBytes, bestGbPerS(pairs, from, target.bytes(), threads));
                }
                System.out.println(bestBySize.get(sizeBytes));
            }
        }
    }

    private static double bestGbPerS(List<Pair> pairs, MemorySegment from, MemorySegment to, ExecutorService threads)
            throws Exception {
        double best = 0;
        for (int count = pairs.size(); count >= 1; count /= 2) {
            for (int messageBytes : List.of(256 << 10, 1 << 20)) {
                double[] rates = new double[ROUNDS];
                for (int round = 0; round < ROUNDS; round++) {
                    rates[round] = gbPerS(pairs.subList(0, count), from, to, messageBytes, threads);
                }
                best = Math.max(best, Medians.of(rates));
            }
        }
        return best;
    }

    private record Pair(Endpoint sender, Endpoint receiver, long peer) {
        Pair(Endpoint sender, Endpoint receiver) {
            this(sender, receiver, sender.resolve(receiver.address()));
        }
    }

    private static Endpoint open(Fabric fabric) {
        Nic nic = fabric.nics().getFirst();
        return fabric.open(nic, nic.messages()).openEndpoint();
    }

    private static double gbPerS(
            List<Pair> pairs, MemorySegment from, MemorySegment to, int messageBytes, ExecutorService threads)
            throws Exception {
        long shareBytes = from.byteSize() / pairs.size();
        List<Callable<Void>> ends = new ArrayList<>();
        for (Pair pair : pairs) {
            long startBytes = ends.size() / 2 * shareBytes;
            ends.add(new End(
                    pair.sender(),
                    from.asSlice(startBytes, shareBytes),
                    messageBytes,
                    message -> pair.sender().trySend(message, 0, pair.peer(), 0)));
            ends.add(new End(pair.receiver(), to.asSlice(startBytes, shareBytes), messageBytes, message -> {
                pair.receiver().receive(message, 0, 0);
                return true;
            }));
        }
        long startNs = System.nanoTime();
        for (Future<Void> end : threads.invokeAll(ends)) {
            end.get();
        }
        return (double) shareBytes * pairs.size() / (System.nanoTime() - startNs);
    }

    private static final class End implements Callable<Void>, Endpoint.Completions {
        private final Endpoint endpoint;
        private final MemorySegment memory;
        private final int messageBytes;
        private final Predicate<MemorySegment> tryPost;
        private int inFlight;

        End(Endpoint endpoint, MemorySegment memory, int messageBytes, Predicate<MemorySegment> tryPost) {
            this.endpoint = endpoint;
            this.memory = memory;
            this.messageBytes = messageBytes;
            this.tryPost = tryPost;
        }

        @Override
        public Void call() {
            for (long atBytes = 0; atBytes < memory.byteSize() || inFlight > 0; endpoint.poll(this)) {
                long lengthBytes = Math.min(messageBytes, memory.byteSize() - atBytes);
                if (lengthBytes > 0 && inFlight < DEPTH && tryPost.test(memory.asSlice(atBytes, lengthBytes))) {
                    atBytes += lengthBytes;
                    inFlight++;
                }
            }
            return null;
        }

        @Override
        public void onCompleted(int tag, int lengthBytes) {
            inFlight--;
        }

        @Override
        public void onFailed(int tag, String cause) {
            throw new IllegalStateException(cause);
        }
    }
}
