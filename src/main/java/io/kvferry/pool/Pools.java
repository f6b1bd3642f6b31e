package io.kvferry.pool;

import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;

/** A node's pools, by name and by address. */
public final class Pools {
    private static final int MAX_POOLS = 1024;

    private final Map<String, Pool> byNameOrAddress = new TreeMap<>();

    public Optional<Pool> find(String nameOrAddress) {
        return Optional.ofNullable(byNameOrAddress.get(nameOrAddress));
    }

    public Pool get(String nameOrAddress) {
        return find(nameOrAddress).orElseThrow(() -> notFound(nameOrAddress));
    }

    private static Problem notFound(String nameOrAddress) {
        if (nameOrAddress.contains("~")) {
            return new Problem(
                    Code.POOL_NOT_FOUND, "no pool has this address: it was closed, or belongs to another process");
        }
        // A name that no pool could have is a bad request instead.
        Ids.require("a pool's name", nameOrAddress);
        return new Problem(Code.POOL_NOT_FOUND, "there is no pool named " + nameOrAddress);
    }

    /** In the order of their names. */
    public List<Pool> all() {
        return byNameOrAddress.entrySet().stream()
                .filter(entry -> entry.getKey().equals(entry.getValue().name()))
                .map(Map.Entry::getValue)
                .toList();
    }

    public void add(Pool pool) {
        if (byNameOrAddress.containsKey(pool.name())) {
            throw new Problem(Code.ID_CONFLICT, "a pool named %s already exists".formatted(pool.name()));
        }
        if (byNameOrAddress.size() >= 2 * MAX_POOLS) {
            throw new Problem(Code.OVERLOADED, "this node already has its limit of %s pools".formatted(MAX_POOLS));
        }
        byNameOrAddress.put(pool.name(), pool);
        byNameOrAddress.put(pool.address(), pool);
    }

    public void remove(Pool pool) {
        byNameOrAddress.remove(pool.name(), pool);
        byNameOrAddress.remove(pool.address(), pool);
    }
}
