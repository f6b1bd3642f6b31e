package io.kvferry.cli;

import java.io.BufferedInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.util.Arrays;

/** What a source's group is filled with, and what the target's should hold. It knows nothing of the planner. */
final class Pattern {
    private static final int UNTOUCHED = -1;

    private final Cache cache;
    private final int[] sourceOfBlock;

    Pattern(Cache cache) {
        this.cache = cache;
        sourceOfBlock = new int[cache.poolBlocks()];
        Arrays.fill(sourceOfBlock, UNTOUCHED);
    }

    /** Every 8 bytes of the source differ from all others, and none is zero. */
    static void write(byte[] piece, long offsetBytes) {
        ByteBuffer words = ByteBuffer.wrap(piece);
        for (int at = 0; at < piece.length; at += Long.BYTES) {
            words.putLong(at, (offsetBytes + at + 1) * 0x9E3779B97F4A7C15L);
        }
    }

    void noteMoved(int[] from, int[] to) {
        for (int i = 0; i < to.length; i++) {
            sourceOfBlock[to[i]] = from[i];
        }
    }

    /** Compares every byte of the target's group. */
    void check(InputStream target) throws IOException {
        Model model = cache.model();
        int[] shape = cache.shape(model.heads);
        int[] sourceShape = cache.shape(model.prefillHeads);
        int blockAxis = cache.paging().order.indexOf('B');
        int headAxis = cache.paging().order.indexOf('H');
        int innerAxis = cache.firstAxisOfFragment();
        byte[] expected = new byte[cache.fragmentBytes()];
        byte[] actual = new byte[expected.length];
        InputStream buffered = new BufferedInputStream(target, 1 << 16);
        for (long fragment = 0, end = cache.poolBytes(model.heads) / expected.length; fragment < end; fragment++) {
            long rest = fragment;
            long offsetBytes = 0;
            long strideBytes = model.cellBytes;
            boolean wasMoved = true;
            for (int axis = shape.length - 1; axis >= 0; axis--) {
                int index = axis < innerAxis ? (int) (rest % shape[axis]) : 0;
                rest /= axis < innerAxis ? shape[axis] : 1;
                if (axis == blockAxis) {
                    index = sourceOfBlock[index];
                    wasMoved = index != UNTOUCHED;
                }
                offsetBytes += (axis == headAxis ? index + model.prefillHeads - model.heads : index) * strideBytes;
                strideBytes *= sourceShape[axis];
            }
            if (wasMoved) {
                write(expected, offsetBytes);
            } else {
                Arrays.fill(expected, (byte) 0);
            }
            if (buffered.readNBytes(actual, 0, actual.length) < actual.length || !Arrays.equals(expected, actual)) {
                throw new CommandException("wrong bytes in fragment %s of group %s".formatted(fragment, cache.name()));
            }
        }
    }
}
