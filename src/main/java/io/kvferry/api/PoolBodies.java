package io.kvferry.api;

import static java.util.Objects.requireNonNullElse;

import io.kvferry.layout.Format;
import io.kvferry.layout.Layout;
import io.kvferry.layout.Shard;
import io.kvferry.pool.Pool;
import io.kvferry.registration.Registration;
import io.swagger.v3.oas.annotations.media.Schema;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Pools as JSON. */
final class PoolBodies {
    private PoolBodies() {}

    record PoolRequest(
            @Schema(defaultValue = "host", example = "cuda:0") @Nullable
            String memory,

            @Required int blocks,
            @Required String model,
            @Required LayoutRequest layout,
            @Nullable ShardRequest shard) {

        Layout toLayout() {
            Format format = new Format(
                    model, layout.layers(), layout.kvHeads(), layout.parts(), layout.dtype(), layout.cellBytes());
            Shard held = shard == null ? format.whole() : shard.within(format);
            return Layout.dense(format, held, blocks, layout.blockTokens(), layout.order());
        }
    }

    record LayoutRequest(
            @Required int layers,
            @Required int kvHeads,
            @Required int parts,
            @Required String dtype,
            @Required int cellBytes,
            @Required int blockTokens,
            @Schema(example = "LBHNK") @Required String order) {}

    /** A count that is left out takes all that follow the first. */
    record ShardRequest(
            @Nullable Integer firstLayer,
            @Nullable Integer layers,
            @Nullable Integer firstHead,
            @Nullable Integer heads) {

        Shard within(Format format) {
            int layer = requireNonNullElse(firstLayer, 0);
            int head = requireNonNullElse(firstHead, 0);
            return new Shard(
                    layer,
                    requireNonNullElse(layers, Math.max(1, format.layers() - layer)),
                    head,
                    requireNonNullElse(heads, Math.max(1, format.kvHeads() - head)));
        }
    }

    /** @param order absent for an attached pool, whose tensors may have any strides */
    record LayoutStatus(
            int layers,
            int kvHeads,
            int parts,
            String dtype,
            int cellBytes,
            int blockTokens,
            @Nullable String order) {}

    /** @param strategy {@code none} for a pool that has only the packed path */
    record RegistrationStatus(
            String strategy, List<String> nics, @Nullable String reason) {
        static RegistrationStatus of(Registration registration) {
            return new RegistrationStatus(
                    registration.strategy().map(Object::toString).orElse("none"),
                    registration.nics(),
                    registration.reason().isEmpty() ? null : registration.reason());
        }
    }

    record PoolStatus(
            String name,
            String address,
            String memory,
            boolean attached,
            int blocks,
            long bytes,
            String model,
            LayoutStatus layout,
            Shard shard,
            RegistrationStatus registration) {

        static PoolStatus of(Pool pool) {
            Layout layout = pool.layout();
            Format format = layout.format();
            return new PoolStatus(
                    pool.name(),
                    pool.address(),
                    pool.device().toString(),
                    pool.origin() instanceof Pool.Attached,
                    layout.blocks(),
                    layout.sizeBytes(),
                    format.model(),
                    new LayoutStatus(
                            format.layers(),
                            format.kvHeads(),
                            format.parts(),
                            format.dtype(),
                            format.cellBytes(),
                            layout.blockTokens(),
                            pool.origin() instanceof Pool.Allocated(String order) ? order : null),
                    layout.shard(),
                    RegistrationStatus.of(pool.registration()));
        }
    }
}
