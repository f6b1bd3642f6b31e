package io.kvferry.api;

import static io.kvferry.pool.Problem.require;
import static java.util.Objects.requireNonNullElse;

import io.kvferry.api.LayoutRequest.ShardRequest;
import io.kvferry.layout.GroupLayout;
import io.kvferry.layout.Layout;
import io.kvferry.layout.PoolLayout;
import io.kvferry.pool.Code;
import io.kvferry.pool.Pool;
import io.kvferry.pool.Problem;
import io.swagger.v3.oas.annotations.media.Schema;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** A pool as JSON, for REST and for the attach socket. The flat fields are the case of one group with one section. */
record PoolRequest(
        @Required String model,

        @Schema(defaultValue = "host", example = "cuda:0") @Nullable
        String memory,

        @Nullable Integer blocks,
        @Nullable LayoutRequest layout,
        @Nullable ShardRequest shard,
        @Nullable Map<String, GroupRequest> groups) {

    record GroupRequest(
            @Schema(description = "By default the pool's") @Nullable
            String memory,

            @Required int blocks,

            @Schema(description = "Its blocks are not tokens, and are copied whole") @Nullable
            Boolean state,

            @Nullable Integer windowTokens,
            @Nullable LayoutRequest layout,
            @Nullable ShardRequest shard,
            @Nullable Map<String, SectionRequest> sections) {

        Map<String, SectionRequest> allSections() {
            if (sections == null) {
                return Map.of(PoolLayout.DEFAULT_NAME, new SectionRequest(Fields.required("layout", layout), shard));
            }
            require(layout == null && shard == null, "with sections, layout and shard go inside each");
            return Fields.named("section", GroupLayout.MAX_SECTIONS, sections, Function.identity());
        }
    }

    record SectionRequest(
            @Required LayoutRequest layout, @Nullable ShardRequest shard) {}

    private interface Placer {
        /** {@code usedBytes} is where the group's earlier sections end. */
        Layout place(int groupIndex, GroupRequest group, LayoutRequest request, Layout layout, long usedBytes);
    }

    /** Each group is in the segment that has its own number, and a dense section follows those before it. */
    PoolLayout toAllocate() {
        return toLayout((index, _, request, layout, usedBytes) -> {
            require(!request.namesSegments(), "only an engine's views have a segment");
            return layout.moved(_ -> index, request.order() == null ? 0 : usedBytes);
        });
    }

    PoolLayout toAttach() {
        return toLayout((_, group, request, layout, _) -> {
            require(
                    request.order() == null && memory == null && group.memory() == null,
                    "an engine's pool has views in its segments, and no order or memory");
            return layout;
        });
    }

    Pool.Allocated origin() {
        Map<List<String>, String> orders = new HashMap<>();
        allGroups()
                .forEach((name, group) -> group.allSections().forEach((section, request) -> {
                    if (request.layout().order() instanceof String order) {
                        orders.put(List.of(name, section), order);
                    }
                }));
        Map<String, String> memories = Fields.named(
                "group",
                PoolLayout.MAX_GROUPS,
                allGroups(),
                group -> requireNonNullElse(group.memory(), requireNonNullElse(memory, "host")));
        return new Pool.Allocated(memories, orders);
    }

    private Map<String, GroupRequest> allGroups() {
        if (groups == null) {
            return Map.of(
                    PoolLayout.DEFAULT_NAME,
                    new GroupRequest(null, Fields.required("blocks", blocks), null, null, layout, shard, null));
        }
        require(
                blocks == null && layout == null && shard == null,
                "with groups, blocks, layout and shard go inside each");
        return Fields.named("group", PoolLayout.MAX_GROUPS, groups, Function.identity());
    }

    private PoolLayout toLayout(Placer placer) {
        Map<String, GroupLayout> layouts = new LinkedHashMap<>();
        allGroups()
                .forEach((name, group) -> layouts.put(
                        name,
                        at(groups == null ? "" : "group " + name, () -> toLayout(layouts.size(), group, placer))));
        return new PoolLayout(layouts);
    }

    private GroupLayout toLayout(int index, GroupRequest group, Placer placer) {
        if (group.windowTokens() instanceof Integer windowTokens) {
            Problem.requireRange("window_tokens", windowTokens, 1, Integer.MAX_VALUE);
        }
        Map<String, Layout> layouts = new LinkedHashMap<>();
        group.allSections().forEach((name, section) -> {
            long usedBytes =
                    layouts.values().stream().mapToLong(Layout::endBytes).max().orElse(0);
            layouts.put(name, at(group.sections() == null ? "" : "section " + name, () -> {
                Layout own = section.layout().toLayout(model, group.blocks(), section.shard());
                // This refuses a view that overlaps itself while it is known which one that is.
                long _ = own.endBytes();
                return placer.place(index, group, section.layout(), own, usedBytes);
            }));
        });
        return new GroupLayout(
                requireNonNullElse(group.state(), false), requireNonNullElse(group.windowTokens(), 0), layouts);
    }

    private static <T> T at(String place, Supplier<T> reading) {
        return Problem.at(place, () -> Problem.unlessFitting(Code.INVALID_LAYOUT, reading));
    }
}
