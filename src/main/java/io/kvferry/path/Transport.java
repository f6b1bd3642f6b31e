package io.kvferry.path;

import io.kvferry.fabric.Fabric;
import io.kvferry.layout.BlockTable;
import io.kvferry.layout.Fragments;
import io.kvferry.layout.Plan;
import io.kvferry.layout.Shard;
import io.kvferry.layout.TokenRange;
import io.kvferry.memory.Segment;
import io.kvferry.peer.Message.Exposure;
import io.kvferry.peer.Message.Initiators;
import io.kvferry.peer.Message.Opened;
import io.kvferry.peer.Message.Reach;
import io.kvferry.pool.Code;
import io.kvferry.pool.Pool;
import io.kvferry.pool.Problem;
import io.kvferry.registration.Registrar;
import io.kvferry.registration.Registration;
import java.util.List;
import java.util.Optional;
import java.util.function.LongSupplier;
import java.util.function.Supplier;

/** Both paths, and the choice between them. Whether their bytes may be trusted is for the state machines to decide. */
public final class Transport implements AutoCloseable {
    /** What a pull wants from one source, and what it told that source of its own endpoints. */
    public record Want(
            Pool pool, BlockTable blocks, List<Shard> share, TokenRange tokens, Optional<Initiators> initiators) {}

    public static final int MAX_ENDPOINTS = 64;
    /** Below this a NIC runs out of operations before bandwidth, and gathering first is faster. */
    private static final int MIN_DIRECT_BYTES = 4096;
    /** Together these keep an exposure inside a peer frame. */
    private static final int MAX_EXPOSED_BLOCKS = 524_288;

    private static final int MAX_EXPOSED_REGIONS = 16_384;

    private final Means means;
    private final PackedPath packed;
    private final DirectPath direct;

    public Transport(Fabric fabric, Registrar registrar, int laneCount, LongSupplier clockNs) {
        means = new Means(fabric, registrar, new Traffic(), clockNs);
        packed = new PackedPath(means, laneCount);
        direct = new DirectPath(means);
    }

    /** A lane keeps one core busy. More move bytes faster, and every GB/s costs a busy GPU a little of its speed. */
    public static int defaultLaneCount() {
        return Math.clamp(Math.ceilDiv(Runtime.getRuntime().availableProcessors(), 6), 1, 8);
    }

    public boolean isRdma() {
        return means.fabric().isRdma();
    }

    public PackedPath packed() {
        return packed;
    }

    public DirectPath direct() {
        return direct;
    }

    public Traffic traffic() {
        return means.traffic();
    }

    /** Does all that is slow for a new pool now, so that no request pays for it. Blocks. */
    public Registration prepare(String pool, List<Segment> segments) {
        return prepareFor(means.registrar().register(pool, segments), segments);
    }

    private Registration prepareFor(Registration registration, List<Segment> segments) {
        if (Segment.areMapped(segments)) {
            packed.prepare(segments.getFirst().device());
        } else if (registration.rails().isEmpty()) {
            throw new Problem(
                    Code.NO_PATH,
                    "this memory has no shareable handle, so it needs the direct path, but " + registration.reason());
        }
        direct.prepare(registration);
        return registration;
    }

    /** Registers what a pool's segments have gained. Blocks. */
    public Registration extend(Pool pool) {
        return prepareFor(means.registrar().extend(pool.name(), pool.segments(), pool.registration()), pool.segments());
    }

    /** Tells a reader how it can get at an offer's blocks. */
    public Reach reachOf(Pool pool, BlockTable blocks, Optional<Initiators> reader) {
        String provider = means.fabric().provider().toString();
        Optional<String> fabric = DirectPath.modeOf(pool).map(mode -> mode.fabric());
        String obstacle;
        if (fabric.isEmpty() || reader.isEmpty()) {
            obstacle = fabric.isEmpty() ? "the source's pool is not registered with a NIC" : "";
        } else if (!fabric.get().equals(reader.get().fabric())) {
            obstacle = "the source reads over %s, and this node over %s"
                    .formatted(fabric.get(), reader.get().fabric());
        } else if (blocks.size() > MAX_EXPOSED_BLOCKS || pool.registration().regions() > MAX_EXPOSED_REGIONS) {
            obstacle = "the offer has over %s blocks, or its pool over %s regions"
                    .formatted(MAX_EXPOSED_BLOCKS, MAX_EXPOSED_REGIONS);
        } else {
            Exposure exposure = direct.expose(pool, blocks);
            if (!exposure.outlets().isEmpty()) {
                return new Reach(provider, Optional.of(exposure), "");
            }
            obstacle = "none of the source's NICs is serving reads";
        }
        return new Reach(provider, Optional.empty(), obstacle);
    }

    /** The largest chunk that this pool can send or take: none, where the CPU's copies cannot reach it. */
    public static int maxChunkBytes(Pool pool) {
        return Segment.areMapped(pool.segments()) ? PackedPath.MAX_CHUNK_BYTES : 0;
    }

    public static int chunkBytes(Pool pool, Opened source) {
        return Math.min(maxChunkBytes(pool), source.maxChunkBytes());
    }

    /** Takes the direct path where both ends can, unless the fragments are small and both can pack. */
    public Course choose(Want want, Opened source) {
        Pool pool = want.pool();
        // A node that says nothing of its reach has only tcp.
        Reach reach = source.reach().orElse(new Reach("tcp", Optional.empty(), ""));
        if (!reach.provider().equals(means.fabric().provider().toString())) {
            throw new Problem(
                    Code.NO_PATH,
                    "the source uses %s, and this node %s"
                            .formatted(reach.provider(), means.fabric().provider()));
        }
        int chunkBytes = chunkBytes(pool, source);
        Supplier<Cargo> cargo = () -> new Cargo(
                new Plan(source.layout(), pool.layout(), want.share(), want.tokens(), chunkBytes), pool, want.blocks());
        String reason;
        if (want.initiators().isEmpty() || pool.registration().rails().isEmpty()) {
            reason = isRdma() ? "this pool is not registered with a NIC" : "tcp has no direct path";
        } else if (reach.exposure().orElse(null) instanceof Exposure exposure) {
            Fragments fragments = fragmentsOf(want, source, exposure);
            long meanBytes = fragments.sizeBytes() / fragments.count();
            List<String> known = want.initiators().get().endpoints();
            if (chunkBytes == 0) {
                return new Course(
                        "direct", "", listener -> direct.read(fragments, pool, exposure, known, listener, null));
            }
            if (meanBytes >= MIN_DIRECT_BYTES) {
                return new Course(
                        "direct",
                        "",
                        listener -> new FallbackFlow(
                                listener,
                                fallback -> direct.read(fragments, pool, exposure, known, listener, fallback),
                                () -> packed.receive(cargo.get(), listener)));
            }
            reason = "the fragments average %s bytes, which is under %s".formatted(meanBytes, MIN_DIRECT_BYTES);
        } else {
            reason = reach.obstacle();
        }
        if (chunkBytes == 0) {
            throw new Problem(Code.NO_PATH, "one of the two pools has only the direct path, but " + reason);
        }
        Cargo planned = cargo.get();
        return new Course("packed", reason, listener -> packed.receive(planned, listener));
    }

    private Fragments fragmentsOf(Want want, Opened source, Exposure exposure) {
        BlockTable sourceBlocks = Problem.unlessFitting(
                Code.PEER_REJECTED,
                () -> new BlockTable(source.layout(), source.tokens().first(), exposure.blocks()));
        if (sourceBlocks.capacity().end() < want.tokens().end()
                || exposure.outlets().isEmpty()) {
            throw new Problem(Code.PEER_REJECTED, "the source exposed less than it offered");
        }
        return new Fragments(
                new Fragments.End(source.layout(), sourceBlocks),
                new Fragments.End(want.pool().layout(), want.blocks()),
                want.share(),
                want.tokens(),
                direct.maxFragmentBytes(want.pool()));
    }

    /** Blocks until all flows have been stopped. */
    @Override
    public void close() {
        try (direct) {
            packed.close();
        }
    }
}
