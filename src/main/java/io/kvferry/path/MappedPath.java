package io.kvferry.path;

import io.kvferry.layout.Bundles;
import io.kvferry.layout.Fragments;
import io.kvferry.memory.CrossCopier;
import io.kvferry.memory.Device;
import io.kvferry.memory.Gpu;
import io.kvferry.pool.Group;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.stream.IntStream;

/**
 * The target copies each byte once, from a {@linkplain Loan neighbour's pool} into its own. Flows take turns on a few
 * threads, which exist only once they are needed.
 */
final class MappedPath implements AutoCloseable {
    /**
     * A turn is about as long as a packed chunk's, so that no flow waits long for another and a stopped one drains at
     * once.
     */
    private static final long CHUNKS_IN_GPU_TURN = 64;

    private static final long MAX_HOST_BUNDLES = 8192;
    private static final long MAX_GPU_BUNDLES = 256;

    /** A GPU's copies are limited by its driver's lock, and the host's by the memory's bandwidth. */
    private static final int MAX_HOST_THREADS = 8;

    /** A thread, and the copiers that it owns. */
    private record Hand(ExecutorService queue, Map<Device, CrossCopier> copiers) {}

    private final List<Hand> hands;
    private final long chunkBytes;
    private int flows;

    MappedPath(Means means) {
        chunkBytes = means.options().slots().hostChunkBytes();
        hands = IntStream.range(
                        0, Math.min(MAX_HOST_THREADS, 2 * means.options().lanes()))
                .mapToObj(hand -> new Hand(means.threads().newQueue("kvferry-copier-" + hand), new HashMap<>()))
                .toList();
    }

    long maxFragmentBytes() {
        return chunkBytes;
    }

    /** Its caller keeps the loan until the flow has drained. */
    Flow copy(Fragments fragments, Loan.Mapping source, Group target, Flow.Listener listener) {
        boolean isGpu = target.device() instanceof Gpu;
        Bundles bundles = new Bundles(fragments, isGpu);
        long turnBundles = Math.clamp(
                (isGpu ? CHUNKS_IN_GPU_TURN : 1) * chunkBytes / Math.ceilDiv(bundles.sizeBytes(), bundles.count()),
                1,
                isGpu ? MAX_GPU_BUNDLES : MAX_HOST_BUNDLES);
        MappedFlow flow = new MappedFlow(bundles, turnBundles, source, target, listener);
        long helpers = Math.min(isGpu ? 1 : hands.size(), Math.ceilDiv(bundles.count(), turnBundles));
        flows++;
        for (int i = 0; i < helpers; i++) {
            queueTurn(hands.get(Math.floorMod(flows + i, hands.size())), flow);
        }
        return flow;
    }

    private static void queueTurn(Hand hand, MappedFlow flow) {
        hand.queue().execute(() -> {
            if (flow.takeTurn(device -> hand.copiers().computeIfAbsent(device, CrossCopier::on))) {
                queueTurn(hand, flow);
            }
        });
    }

    /** All flows have stopped by now. */
    @Override
    public void close() {
        for (Hand hand : hands) {
            hand.queue().close();
            hand.copiers().values().forEach(CrossCopier::close);
        }
    }
}
