package io.kvferry.api;

import io.kvferry.layout.PoolLayout;
import io.kvferry.pool.Code;
import io.kvferry.pool.Ids;
import io.kvferry.pool.Problem;
import io.kvferry.transfer.BlockSpec;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** The rules between a body's fields, where flat ones stand for the only one of something that there can be many of. */
final class Fields {
    private Fields() {}

    static <T> T required(String name, @Nullable T value) {
        if (value == null) {
            throw new Problem(Code.INVALID_REQUEST, name + " is required");
        }
        return value;
    }

    /** Keeps their order. */
    static <T, R> Map<String, R> named(String noun, int limit, Map<String, T> entries, Function<T, R> convert) {
        Problem.requireRange("the number of " + noun + "s", entries.size(), 0, limit);
        Map<String, R> converted = new LinkedHashMap<>();
        entries.forEach(
                (name, entry) -> converted.put(Ids.require("a " + noun + "'s name", name), convert.apply(entry)));
        return converted;
    }

    /** The blocks of an offer or a pull, from its {@code groups} or else from its flat fields. */
    static <T> Map<String, BlockSpec> blocks(
            @Nullable Map<String, T> groups,
            Function<T, BlockSpec> specOf,
            int @Nullable [] blocks,
            @Nullable Integer firstToken) {
        if (groups == null) {
            return Map.of(BlockSpec.ONLY_GROUP, new BlockSpec(required("blocks", blocks), firstToken, null));
        }
        Problem.require(blocks == null && firstToken == null, "with groups, blocks and first_token go inside each");
        return named("group", PoolLayout.MAX_GROUPS, groups, specOf);
    }
}
