package io.kvferry.pool;

import io.kvferry.memory.Copier;
import io.kvferry.memory.Copier.Direction;
import io.kvferry.memory.Staging;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/** Reads or writes a range of an allocated pool's group from its start to its end. Calls block; any thread may close it. */
public final class RawBytes implements AutoCloseable {
    private static final int STEP_BYTES = 128 << 10;

    private final Group group;
    private final Staging staging;
    private final long endBytes;
    private long positionBytes;
    private boolean closed;

    /** A range that lies inside an allocated group. */
    public record Range(Group group, long offsetBytes, long lengthBytes) {
        /** By default it is in the pool's only group, and reaches to that one's end. */
        public static Range of(Pool pool, @Nullable String group, long offsetBytes, @Nullable Long lengthBytes) {
            if (pool.origin() instanceof Pool.Attached) {
                throw new Problem(
                        Code.FORBIDDEN,
                        "pool %s is an engine's memory, whose bytes REST never serves".formatted(pool.name()));
            }
            String name = group == null ? pool.onlyGroup() : group;
            Group memory = pool.group(name);
            long sizeBytes = pool.declared().group(name).endBytes();
            Problem.requireRange("offset", offsetBytes, 0, sizeBytes);
            long length = lengthBytes == null ? sizeBytes - offsetBytes : lengthBytes;
            Problem.requireRange("the length from offset " + offsetBytes, length, 0, sizeBytes - offsetBytes);
            return new Range(memory, offsetBytes, length);
        }
    }

    public RawBytes(Range range) {
        group = range.group();
        positionBytes = range.offsetBytes();
        endBytes = range.offsetBytes() + range.lengthBytes();
        staging = new Staging(STEP_BYTES);
    }

    /** Returns the next bytes, and none at the end. */
    public synchronized byte[] read() {
        long lengthBytes = closed ? 0 : Math.min(STEP_BYTES, endBytes - positionBytes);
        if (lengthBytes == 0) {
            return new byte[0];
        }
        step(Direction.GATHER, lengthBytes);
        return staging.bytes().asSlice(0, lengthBytes).toArray(ValueLayout.JAVA_BYTE);
    }

    public synchronized void write(ByteBuffer bytes) {
        MemorySegment rest = MemorySegment.ofBuffer(bytes);
        Problem.requireRange("the rest of the body", rest.byteSize(), 0, endBytes - positionBytes);
        while (!closed && rest.byteSize() > 0) {
            long lengthBytes = Math.min(STEP_BYTES, rest.byteSize());
            staging.bytes().copyFrom(rest.asSlice(0, lengthBytes));
            step(Direction.SCATTER, lengthBytes);
            rest = rest.asSlice(lengthBytes);
        }
    }

    private void step(Direction direction, long lengthBytes) {
        Copier copier = staging.copierFor(group.device());
        // Only for the step, so that a stalled caller cannot keep a freed pool mapped.
        group.retain();
        try {
            copier.complete(
                    () -> copier.copy(direction, group.segments().getFirst(), positionBytes, 0, 0, 0, lengthBytes, 1));
        } finally {
            group.release();
        }
        positionBytes += lengthBytes;
    }

    @Override
    public synchronized void close() {
        if (!closed) {
            closed = true;
            staging.close();
        }
    }
}
