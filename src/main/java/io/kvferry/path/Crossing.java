package io.kvferry.path;

import io.kvferry.layout.BlockTable;
import io.kvferry.layout.Fragments;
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
import java.util.function.LongFunction;
import java.util.function.Supplier;

/** The paths that lead from a source's group to one of this node's, and the choice between them. */
public final class Crossing {
    /** What a pull wants now. Its fragments, of at most so many bytes, are listed only where they could be read. */
    public record Want(Match match, Slice slice, BlockTable blocks, LongFunction<Fragments> fragments) {}

    /** Below this a NIC runs out of operations before bandwidth, and gathering first is faster. */
    private static final int MIN_DIRECT_BYTES = 4096;

    private static final int FEW_CHUNKS = 6;
    private static final int MIN_CHUNK_BYTES = 256 << 10;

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
    }

    /** None, where one of the two cannot pack. */
    private int maxChunkBytes() {
        return Math.min(Transport.maxChunkBytes(target), source.maxChunkBytes());
    }

    /** A small slice, such as a stream's last layer, needs small chunks for its stages and its lanes to overlap. */
    private int chunkBytesFor(Match match, Slice slice) {
        return (int) Math.min(maxChunkBytes(), Math.max(MIN_CHUNK_BYTES, match.sizeBytesOf(slice) / FEW_CHUNKS));
    }

    /** Takes the direct path where both ends can, unless the fragments are small and both can pack. */
    public Course choose(Want want) {
        int chunkBytes = chunkBytesFor(want.match(), want.slice());
        Supplier<Cargo> cargo =
                () -> new Cargo(new Plan(want.match(), want.slice(), chunkBytes), target, want.blocks());
        if (!obstacle.isEmpty()) {
            return packed(cargo.get(), obstacle);
        }
        DirectPath direct = transport.direct();
        Fragments fragments = want.fragments().apply(direct.maxFragmentBytes(target));
        long meanBytes = fragments.sizeBytes() / fragments.count();
        if (maxChunkBytes() > 0 && meanBytes < MIN_DIRECT_BYTES) {
            return packed(
                    cargo.get(),
                    "the fragments average %s bytes, which is under %s".formatted(meanBytes, MIN_DIRECT_BYTES));
        }
        List<DirectFlow.Remote> remotes = remotes();
        if (maxChunkBytes() == 0) {
            return new Course(
                    "direct",
                    "",
                    chunkBytes,
                    listener -> direct.read(fragments, target, remotes, introduced, listener, null));
        }
        return new Course(
                "direct",
                "",
                chunkBytes,
                listener -> new FallbackFlow(
                        listener,
                        fallback -> direct.read(fragments, target, remotes, introduced, listener, fallback),
                        () -> transport.packed().receive(cargo.get(), listener)));
    }

    private Course packed(Cargo cargo, String reason) {
        return new Course(
                "packed",
                reason,
                cargo.plan().chunkBytes(),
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
