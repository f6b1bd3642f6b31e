package io.kvferry.api;

import io.kvferry.layout.Format;
import io.kvferry.layout.GroupLayout;
import io.kvferry.layout.Layout;
import io.kvferry.layout.Shard;
import io.kvferry.pool.Group;
import io.kvferry.pool.Pool;
import io.kvferry.registration.Registration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** A pool as callers see it. The flat fields repeat its group and its section, where it has only one of each. */
record PoolStatus(
        String name,
        String address,
        boolean attached,
        long bytes,
        String model,
        @Nullable String memory,
        @Nullable Integer blocks,
        @Nullable LayoutStatus layout,
        @Nullable ShardStatus shard,
        @Nullable RegistrationStatus registration,
        Map<String, GroupStatus> groups) {

    /** @param bytes of an allocated group's memory, or of an attached group's cells */
    record GroupStatus(
            String memory,
            int blocks,
            int blockTokens,
            long bytes,
            boolean state,
            @Nullable Integer windowTokens,
            Map<String, SectionStatus> sections,
            RegistrationStatus registration) {}

    record SectionStatus(LayoutStatus layout, ShardStatus shard) {}

    /** @param order absent where views say where the cells are */
    record LayoutStatus(
            int layers,
            int kvHeads,
            int parts,
            String dtype,
            int cellBytes,
            int blockTokens,
            @Nullable String order,
            @Nullable String pageFormat) {

        static LayoutStatus of(Layout layout, @Nullable String order) {
            Format format = layout.format();
            return new LayoutStatus(
                    format.layers(),
                    format.kvHeads(),
                    format.parts(),
                    format.dtype(),
                    format.cellBytes(),
                    layout.blockTokens(),
                    order,
                    format.pageFormat().isEmpty() ? null : format.pageFormat());
        }
    }

    /** @param layerIds in place of the first layer and the count, where there are gaps */
    record ShardStatus(
            @Nullable Integer firstLayer,
            @Nullable Integer layers,
            @Nullable List<Integer> layerIds,
            int firstHead,
            int heads) {

        static ShardStatus of(Shard shard) {
            List<Integer> ids = shard.layerIds();
            return ids.getLast() - ids.getFirst() == ids.size() - 1
                    ? new ShardStatus(ids.getFirst(), ids.size(), null, shard.firstHead(), shard.heads())
                    : new ShardStatus(null, null, ids, shard.firstHead(), shard.heads());
        }
    }

    /** @param strategy {@code none} for a group that has only the packed path */
    record RegistrationStatus(
            String strategy, List<String> nics, @Nullable String reason) {
        static RegistrationStatus of(Registration registration) {
            return new RegistrationStatus(
                    registration.strategy().map(Object::toString).orElse("none"),
                    registration.nics(),
                    registration.reason().isEmpty() ? null : registration.reason());
        }
    }

    static PoolStatus of(Pool pool) {
        Map<String, GroupStatus> groups = new LinkedHashMap<>();
        pool.groups().forEach((name, group) -> groups.put(name, statusOf(pool, name, group)));
        GroupStatus only = onlyOf(groups);
        SectionStatus section = only == null ? null : onlyOf(only.sections());
        return new PoolStatus(
                pool.name(),
                pool.address(),
                pool.origin() instanceof Pool.Attached,
                groups.values().stream().mapToLong(GroupStatus::bytes).sum(),
                pool.declared().model(),
                only == null ? null : only.memory(),
                only == null ? null : only.blocks(),
                section == null ? null : section.layout(),
                section == null ? null : section.shard(),
                only == null ? null : only.registration(),
                groups);
    }

    private static GroupStatus statusOf(Pool pool, String name, Group group) {
        GroupLayout layout = pool.declared().group(name);
        Map<List<String>, String> orders = pool.origin() instanceof Pool.Allocated own ? own.orders() : Map.of();
        Map<String, SectionStatus> sections = new LinkedHashMap<>();
        layout.sections()
                .forEach((section, cells) -> sections.put(
                        section,
                        new SectionStatus(
                                LayoutStatus.of(cells, orders.get(List.of(name, section))),
                                ShardStatus.of(cells.shard()))));
        return new GroupStatus(
                group.device().toString(),
                layout.blocks(),
                layout.blockTokens(),
                pool.origin() instanceof Pool.Attached ? layout.sizeBytes() : layout.endBytes(),
                layout.state(),
                layout.windowTokens() == 0 ? null : layout.windowTokens(),
                sections,
                RegistrationStatus.of(group.registration()));
    }

    private static <T> @Nullable T onlyOf(Map<String, T> named) {
        return named.size() == 1 ? named.values().iterator().next() : null;
    }
}
