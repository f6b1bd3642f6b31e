package io.kvferry.path;

import io.kvferry.layout.BlockTable;
import io.kvferry.layout.Plan;
import io.kvferry.pool.Pool;

/** What one end moves: a plan, over these blocks of this pool. */
public record Cargo(Plan plan, Pool pool, BlockTable blocks) {}
