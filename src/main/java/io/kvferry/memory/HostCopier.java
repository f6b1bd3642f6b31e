package io.kvferry.memory;

import java.lang.foreign.MemorySegment;

record HostCopier(MemorySegment staging) implements Copier {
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
        for (long row = 0; row < rows; row++) {
            long inPool = segmentOffsetBytes + row * segmentPitchBytes;
            long inStaging = stagingOffsetBytes + row * stagingPitchBytes;
            if (direction == Direction.GATHER) {
                MemorySegment.copy(pool, inPool, staging, inStaging, widthBytes);
            } else {
                MemorySegment.copy(staging, inStaging, pool, inPool, widthBytes);
            }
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
                    "the pool's shared file has shrunk, or its file system is out of space");
        }
    }

    @Override
    public void close() {}
}
