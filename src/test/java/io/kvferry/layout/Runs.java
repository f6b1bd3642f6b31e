package io.kvferry.layout;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** Collects what a plan emits, and wraps one layout in what the planner and a pool take. */
public final class Runs {
    record Run(long poolOffset, long poolPitch, long packedOffset, long packedPitch, long width, long rows) {
        void copy(byte[] pool, byte[] packed, Side side) {
            if (rows > 1 && Math.min(poolPitch, packedPitch) < width) {
                throw new AssertionError("a GPU's driver would refuse " + this);
            }
            for (int row = 0; row < rows; row++) {
                int inPool = (int) (poolOffset + row * poolPitch);
                int inPacked = (int) (packedOffset + row * packedPitch);
                if (side == Side.SOURCE) {
                    System.arraycopy(pool, inPool, packed, inPacked, (int) width);
                } else {
                    System.arraycopy(packed, inPacked, pool, inPool, (int) width);
                }
            }
        }
    }

    private record Sink(boolean wantsFewRuns, List<Run> runs) implements RunSink {
        @Override
        public void run(int segment, long offset, long pitch, long packed, long packedPitch, long width, long rows) {
            runs.add(new Run(offset, pitch, packed, packedPitch, width, rows));
        }
    }

    private Runs() {}

    static List<Run> of(Plan plan, Plan.Chunk chunk, Side side, BlockTable blocks, boolean wantsFewRuns) {
        Sink sink = new Sink(wantsFewRuns, new ArrayList<>());
        plan.walk(chunk, side, blocks, sink);
        return sink.runs();
    }

    public static List<Plan.Chunk> chunksOf(Plan plan) {
        List<Plan.Chunk> chunks = new ArrayList<>();
        for (long tile = 0; tile < plan.tiles(); tile = chunks.getLast().endTile()) {
            chunks.add(plan.chunkAt(tile));
        }
        return chunks;
    }

    public static GroupLayout groupOf(Layout only) {
        return new GroupLayout(false, 0, Map.of("kv", only));
    }

    public static PoolLayout poolOf(Layout only) {
        return new PoolLayout(Map.of("kv", groupOf(only)));
    }

    public static Match matchOf(Layout source, Layout target) {
        return new Match(source, target, List.of(target.shard()));
    }

    public static Slice allOf(BlockTable blocks) {
        return new Slice(0, Format.MAX_LAYERS, blocks.capacity());
    }
}
