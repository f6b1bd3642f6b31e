package io.kvferry.bench;

import io.kvferry.layout.BlockTable;
import io.kvferry.layout.Format;
import io.kvferry.layout.Layout;
import io.kvferry.layout.Match;
import io.kvferry.layout.Runs;
import io.kvferry.layout.Slice;
import io.kvferry.layout.TokenRange;
import io.kvferry.memory.Segment;
import io.kvferry.pool.Group;
import io.kvferry.pool.Pool;
import io.kvferry.registration.Registration;
import java.util.List;
import java.util.Random;
import java.util.function.Function;

/** One rank of Llama-70B at TP8, whose pages are 8 KiB, and requests of 8,192 tokens in shuffled blocks. */
final class Rank {
    static final Slice REQUEST = new Slice(0, 80, new TokenRange(0, 8192));

    private static final int BLOCK_TOKENS = 16;
    private static final Format FORMAT = new Format("m", 80, 1, 2, "bf16", 256, "");

    static final Layout LAYOUT = Layout.dense(FORMAT, FORMAT.whole(), 2048, BLOCK_TOKENS, "LBHNK");
    static final Match MATCH = Runs.matchOf(LAYOUT, LAYOUT);

    final Pool pool;
    final Group group;
    private final Random random = new Random(1);

    Rank(Segment memory, Function<List<Segment>, Registration> register) {
        pool = new Pool(
                new Pool.Identity("p", "id", id -> id),
                new Pool.Attached(),
                Runs.poolOf(LAYOUT),
                List.of(memory),
                register);
        group = pool.group("kv");
    }

    BlockTable shuffled() {
        return group.blockTable(
                0,
                random.ints(0, LAYOUT.blocks())
                        .distinct()
                        .limit(REQUEST.tokens().count() / BLOCK_TOKENS)
                        .toArray());
    }
}
