package io.kvferry.path;

import io.kvferry.fabric.Nic;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.LongAdder;

/** What each NIC has carried for this node since it started, and how it has failed. */
public final class Traffic {
    /** Reads count at the target, and packed bytes at the source. */
    public record Counters(LongAdder reads, LongAdder readBytes, LongAdder packedBytes, LongAdder failures) {}

    private final Map<Nic, Counters> byNic = new ConcurrentHashMap<>();
    private final LongAdder fallbacks = new LongAdder();
    private final Map<String, String> wedges = new ConcurrentHashMap<>();

    /** Direct flows that started again packed. */
    public LongAdder fallbacks() {
        return fallbacks;
    }

    /** By a NIC's name, why an endpoint on it would not close. Only a restart frees what that holds. */
    public Map<String, String> wedges() {
        return Map.copyOf(wedges);
    }

    void noteWedge(Nic nic, String cause) {
        wedges.put(nic.name(), cause);
    }

    public Counters of(Nic nic) {
        return byNic.computeIfAbsent(
                nic, _ -> new Counters(new LongAdder(), new LongAdder(), new LongAdder(), new LongAdder()));
    }
}
