package io.kvferry.transfer;

import io.kvferry.pool.Pool;
import io.kvferry.pool.Problem;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * What a call says of one group. Each field is null where it says nothing.
 *
 * @param tokens the end of the range
 */
@SuppressWarnings("ArrayRecordComponent") // A request can have a million blocks, and these are never compared.
public record BlockSpec(
        int @Nullable [] blocks,
        @Nullable Integer firstToken,
        @Nullable Integer tokens) {
    /** In place of a name, for a pool's only group. */
    public static final String ONLY_GROUP = "";

    static final BlockSpec NOTHING = new BlockSpec(null, null, null);

    /** Gives each its group's real name, and refuses what a state cannot have. */
    static Map<String, BlockSpec> resolve(Map<String, BlockSpec> specs, Pool pool) {
        Map<String, BlockSpec> resolved = new HashMap<>();
        specs.forEach((given, spec) -> {
            String name = given.equals(ONLY_GROUP) ? pool.onlyGroup() : given;
            if (pool.group(name).layout().state()) {
                Problem.require(
                        spec.tokens == null && (spec.firstToken == null || spec.firstToken == 0),
                        "group %s is a state, which is copied whole and has no tokens".formatted(name));
            }
            resolved.put(name, spec);
        });
        return resolved;
    }

    /** A group that was forgotten would leave an engine to decode without it. */
    static Map<String, BlockSpec> resolveAll(Map<String, BlockSpec> specs, Pool pool) {
        Map<String, BlockSpec> resolved = resolve(specs, pool);
        List<String> forgotten = pool.groups().keySet().stream()
                .filter(name -> !resolved.containsKey(name))
                .toList();
        Problem.require(
                forgotten.isEmpty(),
                "groups lacks " + forgotten + ". To leave a group out, give it an empty list of blocks");
        return resolved;
    }

    boolean hasBlocks() {
        return blocks != null && blocks.length > 0;
    }
}
