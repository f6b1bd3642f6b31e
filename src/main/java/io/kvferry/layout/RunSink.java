package io.kvferry.layout;

/** Takes the strided runs that carry a chunk between one pool and its packed form. */
public interface RunSink {
    /**
     * True where each run has a high price, as a copy engine's call does: rows then follow the longest dimension.
     * Otherwise they follow the innermost one, which keeps a CPU's accesses close together.
     */
    boolean wantsFewRuns();

    /** {@code rows} stretches of {@code widthBytes}, each a pitch further on than the last. */
    void run(
            int segment,
            long poolOffsetBytes,
            long poolPitchBytes,
            long packedOffsetBytes,
            long packedPitchBytes,
            long widthBytes,
            long rows);
}
