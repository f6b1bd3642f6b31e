package io.kvferry.path;

import io.kvferry.layout.BlockTable;
import io.kvferry.layout.Plan;
import io.kvferry.pool.Group;

/** What one end moves: a plan, over these blocks of this group. */
public record Cargo(Plan plan, Group group, BlockTable blocks) {}
