package io.kvferry.transfer;

import java.util.LinkedHashMap;
import java.util.Optional;
import java.util.SequencedMap;

/** A map that forgets each entry after the retention time. Old entries go whenever it is used. */
final class Recent<K, V> {
    private record Entry<V>(V value, long putAtMs) {}

    private final SequencedMap<K, Entry<V>> entries = new LinkedHashMap<>();
    private final Timeline timeline;

    Recent(Timeline timeline) {
        this.timeline = timeline;
    }

    void put(K key, V value) {
        forgetOld();
        entries.putLast(key, new Entry<>(value, timeline.nowMs()));
    }

    Optional<V> get(K key) {
        forgetOld();
        return Optional.ofNullable(entries.get(key)).map(Entry::value);
    }

    Optional<V> remove(K key) {
        forgetOld();
        return Optional.ofNullable(entries.remove(key)).map(Entry::value);
    }

    int size() {
        forgetOld();
        return entries.size();
    }

    private void forgetOld() {
        long oldestMs = timeline.nowMs() - Limits.RETENTION_MS;
        while (!entries.isEmpty() && entries.firstEntry().getValue().putAtMs() < oldestMs) {
            entries.pollFirstEntry();
        }
    }
}
