package io.kvferry.path;

import io.kvferry.memory.Gpu;
import io.kvferry.memory.Segment;
import io.kvferry.peer.Message;
import io.kvferry.peer.Message.GroupSketch;
import io.kvferry.peer.Message.Initiators;
import io.kvferry.peer.Message.Reach;
import io.kvferry.peer.Message.Sketch;
import io.kvferry.peer.Message.Stretch;
import io.kvferry.pool.Code;
import io.kvferry.pool.Group;
import io.kvferry.pool.Pool;
import io.kvferry.pool.Problem;
import io.kvferry.registration.Nics;
import io.kvferry.registration.Registration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;

/**
 * The paths, and what a source tells its readers of them. Whether their bytes may be trusted is for the state machines
 * to decide.
 */
public final class Transport implements AutoCloseable {
    public static final int MAX_ENDPOINTS = 64;
    /** Together these keep what a reader is told inside a peer frame. */
    private static final int MAX_EXPOSED_BLOCKS = 524_288;

    private static final int MAX_EXPOSED_REGIONS = 16_384;

    private final Means means;
    private final PackedPath packed;
    private final DirectPath direct;
    private final MappedPath mapped;
    private final Auditor auditor;

    public record Options(int lanes, Slots slots, Checksums checksums) {
        public Options(int lanes, Checksums checksums) {
            this(lanes, Slots.SMALL, checksums);
        }
    }

    public Transport(Nics nics, Options options, Threads threads) {
        means = new Means(nics, options, threads, new Traffic());
        packed = new PackedPath(means);
        direct = new DirectPath(means);
        mapped = new MappedPath(means);
        auditor = new Auditor(means);
    }

    /** A lane keeps one core busy. More move bytes faster, but the engine needs most of the cores. */
    public static int defaultLaneCount() {
        return Math.clamp(Math.ceilDiv(Runtime.getRuntime().availableProcessors(), 3), 1, 8);
    }

    public boolean isRdma() {
        return means.isRdma();
    }

    public PackedPath packed() {
        return packed;
    }

    public DirectPath direct() {
        return direct;
    }

    MappedPath mapped() {
        return mapped;
    }

    public Auditor auditor() {
        return auditor;
    }

    public Options options() {
        return means.options();
    }

    public Traffic traffic() {
        return means.traffic();
    }

    /** Does all that is slow for a new pool's group now, so that no request pays for it. Blocks. */
    public Registration prepare(String pool, List<Segment> segments) {
        return prepareFor(means.nics().register(pool, segments), segments);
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

    /** Registers what a group's segments have gained. Blocks. */
    public Registration extend(String pool, Group group) {
        return prepareFor(means.nics().extend(pool, group.segments(), group.registration()), group.segments());
    }

    /** Describes a pool to its readers. */
    public Sketch sketchOf(Pool pool) {
        Map<String, GroupSketch> groups = new LinkedHashMap<>();
        boolean listsRegions = regionsOf(pool) <= MAX_EXPOSED_REGIONS;
        pool.groups().forEach((name, group) -> {
            List<Registration.Rail> rails = listsRegions ? group.registration().rails() : List.of();
            List<List<Stretch>> regions =
                    rails.stream().map(RegionMap::forPeers).toList();
            groups.put(name, new GroupSketch(group.layout(), maxChunkBytes(group), regions));
        });
        return new Sketch(pool.revision(), means.nics().provider().toString(), groups);
    }

    private static long regionsOf(Pool pool) {
        return pool.groups().values().stream()
                .mapToLong(group -> group.registration().regions())
                .sum();
    }

    public void requireSameProvider(Sketch source) {
        if (!source.provider().equals(means.nics().provider().toString())) {
            throw new Problem(
                    Code.NO_PATH,
                    "the source uses %s, and this node %s"
                            .formatted(source.provider(), means.nics().provider()));
        }
    }

    /** Completes, on any thread, once the reader's endpoints may read from the group, if they ever can. */
    public CompletableFuture<Void> admit(Group group, Optional<Initiators> reader) {
        return reader.isPresent() && fabricObstacle(group, reader.get()).isEmpty()
                ? direct.admit(group, reader.get().endpoints())
                : CompletableFuture.completedFuture(null);
    }

    public static boolean canList(int offeredBlocks) {
        return offeredBlocks <= MAX_EXPOSED_BLOCKS;
    }

    /** Tells a reader whether it can read one group of an offer that has so many blocks in all. */
    public Reach reachOf(Pool pool, String groupName, int offeredBlocks, Optional<Initiators> reader) {
        Group group = pool.group(groupName);
        String obstacle = reader.isEmpty() ? "the reader named no endpoints" : fabricObstacle(group, reader.get());
        if (!obstacle.isEmpty()) {
            return new Reach(List.of(), obstacle);
        }
        if (!canList(offeredBlocks) || regionsOf(pool) > MAX_EXPOSED_REGIONS) {
            return new Reach(
                    List.of(),
                    "the offer has over %s blocks, or its pool over %s regions"
                            .formatted(MAX_EXPOSED_BLOCKS, MAX_EXPOSED_REGIONS));
        }
        List<Message.Outlet> outlets = direct.outletsOf(group);
        return new Reach(outlets, outlets.isEmpty() ? "none of the source's NICs is serving reads" : "");
    }

    private static String fabricObstacle(Group group, Initiators reader) {
        return DirectPath.modeOf(group)
                .map(mode -> mode.fabric().equals(reader.fabric())
                        ? ""
                        : "the source reads over %s, and this node over %s".formatted(mode.fabric(), reader.fabric()))
                .orElse("the source's pool is not registered with a NIC");
    }

    /** The largest chunk that this group can send or take: none, where the CPU's copies cannot reach it. */
    public int maxChunkBytes(Group group) {
        if (!Segment.areMapped(group.segments())) {
            return 0;
        }
        Slots slots = options().slots();
        return group.device() instanceof Gpu ? slots.sizeBytes() : slots.hostChunkBytes();
    }

    /** Blocks until all flows have been stopped. */
    @Override
    public void close() {
        try (direct;
                mapped;
                auditor) {
            packed.close();
        }
    }
}
