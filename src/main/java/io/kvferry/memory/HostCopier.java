package io.kvferry.memory;

import java.lang.foreign.MemorySegment;

record HostCopier(MemorySegment staging) implements Copier, CrossCopier {
    @Override
    public boolean hasCostlyCalls() {
        return false;
    }

    @Override
    public void copy(
            Direction direction,
            Segment segment,
            long segmentOffsetBytes,
            long segmentPitchBytes,
            long stagingOffsetBytes,
            long stagingPitchBytes,
            long widthBytes,
            long rows) {
        MemorySegment pool = segment.bytes();
        if (direction == Direction.GATHER) {
            copyRows(
                    pool,
                    segmentOffsetBytes,
                    segmentPitchBytes,
                    staging,
                    stagingOffsetBytes,
                    stagingPitchBytes,
                    widthBytes,
                    rows);
        } else {
            copyRows(
                    staging,
                    stagingOffsetBytes,
                    stagingPitchBytes,
                    pool,
                    segmentOffsetBytes,
                    segmentPitchBytes,
                    widthBytes,
                    rows);
        }
    }

    @Override
    public void copy(
            Segment from,
            long fromOffsetBytes,
            long fromPitchBytes,
            Segment to,
            long toOffsetBytes,
            long toPitchBytes,
            long widthBytes,
            long rows) {
        copyRows(
                from.bytes(),
                fromOffsetBytes,
                fromPitchBytes,
                to.bytes(),
                toOffsetBytes,
                toPitchBytes,
                widthBytes,
                rows);
    }

    static void copyRows(
            MemorySegment from,
            long fromOffsetBytes,
            long fromPitchBytes,
            MemorySegment to,
            long toOffsetBytes,
            long toPitchBytes,
            long widthBytes,
            long rows) {
        for (long row = 0; row < rows; row++) {
            MemorySegment.copy(
                    from, fromOffsetBytes + row * fromPitchBytes, to, toOffsetBytes + row * toPitchBytes, widthBytes);
        }
    }

    @Override
    public void complete(Runnable copies) {
        try {
            copies.run();
            // HotSpot turns a SIGBUS in a copy into an InternalError, but may hold it until a native call returns.
            int _ = Libc.getpagesize();
        } catch (InternalError sigbus) {
            throw new MemoryException(
                    MemoryException.Kind.FAILED,
                    "the shared file at one end of a copy has shrunk, or its file system is out of space");
        }
    }

    @Override
    public void close() {}
}
