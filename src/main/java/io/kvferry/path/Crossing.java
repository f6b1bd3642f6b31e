package io.kvferry.path;

import io.kvferry.layout.BlockTable;
import io.kvferry.layout.Fragments;
import io.kvferry.layout.LayoutException;
import io.kvferry.layout.Match;
import io.kvferry.layout.Plan;
import io.kvferry.layout.Slice;
import io.kvferry.peer.Message.GroupSketch;
import io.kvferry.peer.Message.Initiators;
import io.kvferry.peer.Message.Reach;
import io.kvferry.pool.Code;
import io.kvferry.pool.Group;
import io.kvferry.pool.Problem;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;
import java.util.function.LongFunction;
import java.util.function.Supplier;

/** The paths that lead from a source's group to one of this node's, and the choice between them. */
public final class Crossing {
    /** What a pull wants now. Its fragments, of at most so many bytes, are listed only where they could be read. */
    public record Want(Match match, Slice slice, BlockTable blocks, LongFunction<Fragments> fragments) {}

    /** Under 4 KiB a NIC runs out of operations before bandwidth, and gathering first is faster. */
    private static final int SMALLEST_READS_IN_HOST_CHUNK = 256;

    private static final int FEW_CHUNKS = 6;
    private static final int CHUNKS_FOR_EACH_LANE = 2;
    private static final int SMALLEST_CHUNKS_IN_HOST_CHUNK = 4;

    private final Transport transport;
    private final Group target;
    private final List<String> introduced;
    private final GroupSketch source;
    private final Reach reach;
    /** Why there is no direct path; empty if there is one. */
    private final String obstacle;

    /** Refuses two groups that have no path in common. The source was told of the initiators. */
    public Crossing(
            Transport transport, Group target, Optional<Initiators> initiators, GroupSketch source, Reach reach) {
        this.transport = transport;
        this.target = target;
        this.source = source;
        this.reach = reach;
        introduced = initiators.map(Initiators::endpoints).orElse(List.of());
        if (initiators.isEmpty() || target.registration().rails().isEmpty()) {
            obstacle = transport.isRdma() ? "this pool is not registered with a NIC" : "tcp has no direct path";
        } else {
            obstacle = reach.obstacle();
        }
        if (!obstacle.isEmpty() && maxChunkBytes() == 0) {
            throw new Problem(Code.NO_PATH, "one of the two pools has only the direct path, but " + obstacle);
        }
        if (isAudited() && maxChunkBytes() == 0) {
            throw new Problem(
                    Code.NO_PATH,
                    "kvferry.checksums is all, but one of the two pools has only a dmabuf, whose bytes no CPU can check");
        }
    }

    private boolean isAudited() {
        return transport.options().checksums() == Checksums.ALL;
    }

    /** None, where one of the two cannot pack. */
    private int maxChunkBytes() {
        return Math.min(transport.maxChunkBytes(target), source.maxChunkBytes());
    }

    /** A small slice, such as a stream's last layer, needs small chunks for its stages and its lanes to overlap. */
    private int chunkBytesFor(Match match, Slice slice) {
        int smallestBytes = transport.options().slots().hostChunkBytes() / SMALLEST_CHUNKS_IN_HOST_CHUNK;
        int chunks =
                Math.max(FEW_CHUNKS, CHUNKS_FOR_EACH_LANE * transport.options().lanes());
        return (int) Math.min(maxChunkBytes(), Math.max(smallestBytes, match.sizeBytesOf(slice) / chunks));
    }

    /** Only the packed path lists no fragments, so it takes the layouts that have too many. */
    public Course choose(Want want, Optional<Loan.Mapping> mapping) {
        int chunkBytes = chunkBytesFor(want.match(), want.slice());
        Supplier<Cargo> cargo =
                () -> new Cargo(new Plan(want.match(), want.slice(), chunkBytes), target, want.blocks());
        try {
            return bestCourse(want, mapping, chunkBytes, cargo);
        } catch (LayoutException excess) {
            if (maxChunkBytes() == 0) {
                throw excess;
            }
            return packed(cargo.get(), String.valueOf(excess.getMessage()));
        }
    }

    /**
     * Takes the mapped path where it can. Then the direct one, unless the fragments are small and both ends can pack.
     */
    private Course bestCourse(Want want, Optional<Loan.Mapping> mapping, int chunkBytes, Supplier<Cargo> cargo) {
        if (mapping.isPresent()) {
            Fragments fragments = want.fragments().apply(transport.mapped().maxFragmentBytes());
            return unchecked(
                    "mapped",
                    chunkBytes,
                    cargo,
                    listener -> transport.mapped().copy(fragments, mapping.get(), target, listener));
        }
        if (!obstacle.isEmpty()) {
            return packed(cargo.get(), obstacle);
        }
        DirectPath direct = transport.direct();
        Fragments fragments = want.fragments().apply(direct.maxFragmentBytes(target));
        long meanBytes = fragments.sizeBytes() / fragments.count();
        int smallestReadBytes = transport.options().slots().hostChunkBytes() / SMALLEST_READS_IN_HOST_CHUNK;
        if (maxChunkBytes() > 0 && meanBytes < smallestReadBytes) {
            return packed(
                    cargo.get(),
                    "the fragments average %s bytes, which is under %s".formatted(meanBytes, smallestReadBytes));
        }
        List<DirectFlow.Remote> remotes = remotes();
        Function<Flow.Listener, Flow> starter = listener -> maxChunkBytes() == 0
                ? direct.read(fragments, target, remotes, introduced, listener, null)
                : new FallbackFlow(
                        listener,
                        fallback -> direct.read(fragments, target, remotes, introduced, listener, fallback),
                        () -> transport.packed().receive(cargo.get(), listener));
        return unchecked("direct", chunkBytes, cargo, starter);
    }

    /** Its bytes pass through no slot, so only an audit can check them. */
    private Course unchecked(
            String path, int chunkBytes, Supplier<Cargo> cargo, Function<Flow.Listener, Flow> starter) {
        return new Course(path, "", chunkBytes, isAudited() ? Optional.of(cargo.get()) : Optional.empty(), starter);
    }

    private Course packed(Cargo cargo, String reason) {
        return new Course(
                "packed",
                reason,
                cargo.plan().chunkBytes(),
                Optional.empty(),
                listener -> transport.packed().receive(cargo, listener));
    }

    private List<DirectFlow.Remote> remotes() {
        int nics = source.regionsByNic().size();
        if (reach.outlets().isEmpty() || reach.outlets().stream().anyMatch(at -> at.nic() < 0 || at.nic() >= nics)) {
            throw new Problem(Code.PEER_REJECTED, "the source exposed less than it offered");
        }
        return reach.outlets().stream()
                .map(outlet -> new DirectFlow.Remote(
                        outlet.address(), new RegionMap(source.regionsByNic().get(outlet.nic()))))
                .toList();
    }
}
