package io.kvferry.api;

import static io.kvferry.pool.Problem.require;
import static java.util.Objects.requireNonNullElse;

import io.kvferry.layout.Axis;
import io.kvferry.layout.Format;
import io.kvferry.layout.Layout;
import io.kvferry.layout.LayoutException;
import io.kvferry.layout.Shard;
import io.kvferry.layout.View;
import io.swagger.v3.oas.annotations.media.Schema;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** One section's cells as JSON: dense in an {@code order}, or wherever its {@code views} say. */
record LayoutRequest(
        @Required int layers,
        @Required int kvHeads,
        @Required int parts,
        @Required String dtype,
        @Required int cellBytes,
        @Required int blockTokens,
        @Schema(example = "LBHNK") @Nullable String order,
        @Nullable List<ViewRequest> views,

        @Schema(description = "Names an opaque page's arrangement. A cell then holds all of a block's tokens.")
        @Nullable
        String pageFormat) {

    /** A count that is left out takes all that follow the first. */
    record ShardRequest(
            @Nullable Integer firstLayer,
            @Nullable Integer layers,

            @Schema(description = "In place of first_layer and layers, where there are gaps") @Nullable
            List<Integer> layerIds,

            @Nullable Integer firstHead,
            @Nullable Integer heads) {

        Shard within(Format format) {
            int head = requireNonNullElse(firstHead, 0);
            int headCount = requireNonNullElse(heads, Math.max(1, format.kvHeads() - head));
            if (layerIds != null) {
                require(firstLayer == null && layers == null, "a shard has layer_ids, or first_layer and layers");
                return new Shard(layerIds, head, headCount);
            }
            int layer = requireNonNullElse(firstLayer, 0);
            return Shard.of(layer, requireNonNullElse(layers, Math.max(1, format.layers() - layer)), head, headCount);
        }
    }

    /** An axis that is left out is the whole shard's, which must then be one long. */
    record ViewRequest(
            @Schema(hidden = true) @Nullable Integer segment,
            @Nullable Long offsetBytes,
            @Nullable AxisRequest layers,
            @Nullable AxisRequest parts,
            @Nullable AxisRequest heads,
            @Required long blockStrideBytes,
            @Nullable Long tokenStrideBytes) {

        View within(Format format, Shard shard) {
            AxisRequest byId = requireNonNullElse(layers, AxisRequest.WHOLE);
            AxisRequest byPosition = new AxisRequest(
                    byId.first() == null ? null : shard.positionOf(byId.first()), byId.count(), byId.strideBytes());
            return new View(
                    requireNonNullElse(segment, 0),
                    requireNonNullElse(offsetBytes, 0L),
                    byPosition.within(0, shard.layerIds().size()),
                    requireNonNullElse(parts, AxisRequest.WHOLE).within(0, format.parts()),
                    requireNonNullElse(heads, AxisRequest.WHOLE).within(shard.firstHead(), shard.heads()),
                    blockStrideBytes,
                    requireNonNullElse(tokenStrideBytes, 0L));
        }
    }

    /** By default from the shard's first, and all that follow. */
    record AxisRequest(
            @Nullable Integer first,
            @Nullable Integer count,
            @Nullable Long strideBytes) {
        static final AxisRequest WHOLE = new AxisRequest(null, null, null);

        Axis within(int shardFirst, int shardCount) {
            int from = requireNonNullElse(first, shardFirst);
            return new Axis(
                    from,
                    requireNonNullElse(count, Math.max(1, shardFirst + shardCount - from)),
                    requireNonNullElse(strideBytes, 0L));
        }
    }

    /** A dense layout starts at the start of segment 0. */
    Layout toLayout(String model, int blocks, @Nullable ShardRequest shardRequest) {
        Format format = new Format(model, layers, kvHeads, parts, dtype, cellBytes, requireNonNullElse(pageFormat, ""));
        Shard shard = shardRequest == null ? format.whole() : shardRequest.within(format);
        require(order == null || views == null, "a layout has an order or views, and not both");
        require(!"".equals(pageFormat), "page_format must not be empty");
        if (views == null) {
            return Layout.dense(format, shard, blocks, blockTokens, Fields.required("layout.order", order));
        }
        List<View> placed = new ArrayList<>();
        views.forEach(
                view -> placed.add(LayoutException.at("view " + placed.size(), () -> view.within(format, shard))));
        return new Layout(format, shard, blocks, blockTokens, placed);
    }

    boolean namesSegments() {
        return views != null && views.stream().anyMatch(view -> view.segment() != null);
    }
}
