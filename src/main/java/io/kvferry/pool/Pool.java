package io.kvferry.pool;

import io.kvferry.layout.BlockTable;
import io.kvferry.layout.Layout;
import io.kvferry.layout.Plan;
import io.kvferry.layout.RunSink;
import io.kvferry.layout.Side;
import io.kvferry.memory.Copier;
import io.kvferry.memory.Copier.Direction;
import io.kvferry.memory.Device;
import io.kvferry.memory.Segment;
import io.kvferry.memory.Staging;
import io.kvferry.registration.Registration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;

/** One rank's KV memory and its layout. */
public final class Pool {
    public sealed interface Origin {}

    /** The service's own memory, laid out densely in this order. */
    public record Allocated(String order) implements Origin {}

    /** An engine's memory. */
    public record Attached() implements Origin {}

    private final String name;
    private final String address;
    private final Origin origin;
    private final List<Segment> segments;
    private final BlockHolds holds;
    private final Gate users = new Gate();
    private volatile Layout layout;
    private volatile Registration registration;

    /** The segments are on one device, and now belong to the pool. */
    public Pool(
            String name,
            String address,
            Origin origin,
            Layout layout,
            List<Segment> segments,
            Registration registration) {
        this.name = name;
        this.address = address;
        this.origin = origin;
        this.layout = layout;
        this.registration = registration;
        this.segments = List.copyOf(segments);
        this.holds = new BlockHolds(layout.blocks());
    }

    public String name() {
        return name;
    }

    /** Names this pool of this process, and no successor. */
    public String address() {
        return address;
    }

    public Origin origin() {
        return origin;
    }

    public Layout layout() {
        return layout;
    }

    public Registration registration() {
        return registration;
    }

    public List<Segment> segments() {
        return segments;
    }

    /** No block moves, so transfers under way carry on. Only whoever owns the holds may call this. */
    public void grow(int blocks, Registration extended) {
        registration = extended;
        holds.growTo(blocks);
        layout = layout.withBlocks(blocks);
    }

    public Device device() {
        return segments.getFirst().device();
    }

    public BlockHolds holds() {
        return holds;
    }

    public BlockTable blockTable(int firstToken, List<Integer> ids) {
        return Problem.unlessFitting(Code.INVALID_BLOCKS, () -> new BlockTable(layout, firstToken, ids));
    }

    /** Keeps the memory mapped until {@link #release}. */
    public void retain() {
        if (!users.tryEnter()) {
            throw new Problem(Code.POOL_NOT_FOUND, "pool %s has closed".formatted(name));
        }
    }

    public void release() {
        users.leave();
    }

    /** Gathers a chunk from the source's blocks, or scatters it to the target's. The caller has retained the pool. */
    public void copy(Plan plan, Plan.Chunk chunk, Side side, BlockTable blocks, Staging staging, long offsetBytes) {
        Copier copier = staging.copierFor(device());
        Direction direction = side == Side.SOURCE ? Direction.GATHER : Direction.SCATTER;
        RunSink sink = new RunSink() {
            @Override
            public boolean wantsFewRuns() {
                return copier.hasCostlyCalls();
            }

            @Override
            public void run(
                    int segment,
                    long poolOffsetBytes,
                    long poolPitchBytes,
                    long packedOffsetBytes,
                    long packedPitchBytes,
                    long widthBytes,
                    long rows) {
                copier.copy(
                        direction,
                        segments.get(segment),
                        poolOffsetBytes,
                        poolPitchBytes,
                        offsetBytes + packedOffsetBytes,
                        packedPitchBytes,
                        widthBytes,
                        rows);
            }
        };
        copier.complete(() -> plan.walk(chunk, side, blocks, sink));
    }

    /** Unmaps the memory on {@code unmapper}, once nobody retains it. */
    public CompletableFuture<Void> close(Executor unmapper) {
        return users.close().thenRunAsync(() -> Segment.closeAll(segments), unmapper);
    }
}
