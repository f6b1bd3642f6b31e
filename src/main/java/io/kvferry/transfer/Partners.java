package io.kvferry.transfer;

import io.kvferry.layout.Match;
import io.kvferry.layout.PoolLayout;
import io.kvferry.layout.Shard;
import io.kvferry.peer.Message.Sketch;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * What this node has learnt of other nodes' pools, so that a pair exchanges its layouts and plans once. Pools are known
 * by addresses, which are never used again, so an entry is never wrong. The least recently used make room.
 */
final class Partners {
    record Pair(String sourcePool, String targetPool, String group, String section, List<Shard> share) {}

    final Map<String, Sketch> sources = leastRecentlyUsed(512);
    final Map<String, PoolLayout> targets = leastRecentlyUsed(512);
    final Map<Pair, Match> matches = leastRecentlyUsed(1024);

    private static <K, V> Map<K, V> leastRecentlyUsed(int maxEntries) {
        return new LinkedHashMap<>(16, 0.75f, true) {
            @Override
            protected boolean removeEldestEntry(Map.Entry<K, V> eldest) {
                return size() > maxEntries;
            }
        };
    }
}
