package io.kvferry.transfer;

import java.util.LinkedHashMap;
import java.util.function.ToLongFunction;
import org.jspecify.annotations.Nullable;

/** Values that can be had again, kept up to a total weight. The least recently used make room. */
final class Memo<K, V> {
    private final LinkedHashMap<K, V> values = new LinkedHashMap<>(16, 0.75f, true);
    private final ToLongFunction<V> weightOf;
    private final long maxWeight;
    private long weight;

    Memo(ToLongFunction<V> weightOf, long maxWeight) {
        this.weightOf = weightOf;
        this.maxWeight = maxWeight;
    }

    @Nullable
    V get(K key) {
        return values.get(key);
    }

    void put(K key, V value) {
        V old = values.put(key, value);
        weight += weightOf.applyAsLong(value) - (old == null ? 0 : weightOf.applyAsLong(old));
        while (weight > maxWeight) {
            weight -= weightOf.applyAsLong(values.pollFirstEntry().getValue());
        }
    }
}
