package io.kvferry.registration;

import io.kvferry.fabric.Access;
import io.kvferry.fabric.Domain;
import io.kvferry.fabric.FabricException;
import io.kvferry.fabric.Region;
import io.kvferry.memory.CudaDevice;
import io.kvferry.memory.Dmabuf;
import io.kvferry.memory.Host;
import io.kvferry.memory.RocmDevice;
import io.kvferry.memory.Segment;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Objects;
import java.util.SequencedSet;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/**
 * Reference-counted regions, found by allocation, range, NIC and access. An allocation's regions close before it does,
 * and are never found by address, so memory that is freed and allocated again cannot meet a stale one.
 *
 * <p>Registering is slow, and holds only its own allocation's lock. Deregistering is slow too, and holds none. The
 * cache's lock guards all counts and maps.
 */
final class RegionCache {
    record Key(Domain domain, Access access, Strategy strategy) {}

    record Counts(long hits, long misses, long evictions, long regions, long bytes) {}

    /** Keeps its windows registered until it is closed. */
    final class Lease implements AutoCloseable {
        private final List<Entry> entries = new ArrayList<>();

        /** In order, and without gaps. The first and last may reach beyond what was asked for. */
        List<Window> windows() {
            return entries.stream().map(entry -> entry.window).toList();
        }

        @Override
        public void close() {
            closeAll(release(entries));
        }
    }

    private static final class Entry {
        final NavigableMap<Long, Entry> siblings;
        final Key key;
        final Window window;
        int leases;

        Entry(NavigableMap<Long, Entry> siblings, Key key, Window window) {
            this.siblings = siblings;
            this.key = key;
            this.window = window;
        }
    }

    /** For each key, regions that do not overlap, by offset. */
    private static final class Allocation {
        final Map<Key, NavigableMap<Long, Entry>> entries = new HashMap<>();
    }

    /** A NIC counts whole pages, so a region cut at its limit leaves room for a ragged start and end. */
    private static final long PAGE_BYTES = 64 << 10;

    private final long maxIdleBytes;
    private final int maxIdleRegions;
    private final Map<Segment, Allocation> allocations = new ConcurrentHashMap<>();
    /** The longest idle first. */
    private final SequencedSet<Entry> idle = new LinkedHashSet<>();

    private final Map<Domain, Long> regionsByDomain = new HashMap<>();
    private long idleBytes;
    private long registeredBytes;
    private long hits;
    private long misses;
    private long evictions;

    RegionCache(long maxIdleBytes, int maxIdleRegions) {
        this.maxIdleBytes = maxIdleBytes;
        this.maxIdleRegions = maxIdleRegions;
    }

    /** Registers whatever part of the range no region covers yet. The caller has entered the memory's context. */
    Lease acquire(Segment segment, long offsetBytes, long endBytes, Key key) {
        Allocation allocation = allocations.computeIfAbsent(segment, _ -> {
            segment.beforeClosing(() -> closeAll(forget(segment)));
            return new Allocation();
        });
        Lease lease = new Lease();
        synchronized (allocation) {
            try {
                NavigableMap<Long, Entry> known = entriesOf(allocation, key);
                for (long at = offsetBytes;
                        at < endBytes;
                        at = lease.entries.getLast().window.endBytes()) {
                    Entry found = retain(known, at);
                    lease.entries.add(
                            found != null
                                    ? found
                                    : add(known, key, register(segment, at, gapEnd(known, at, endBytes, key), key)));
                }
            } catch (RuntimeException e) {
                lease.close();
                throw e;
            }
        }
        return lease;
    }

    private synchronized NavigableMap<Long, Entry> entriesOf(Allocation allocation, Key key) {
        return allocation.entries.computeIfAbsent(key, _ -> new TreeMap<>());
    }

    private synchronized @Nullable Entry retain(NavigableMap<Long, Entry> known, long offsetBytes) {
        Map.Entry<Long, Entry> before = known.floorEntry(offsetBytes);
        if (before == null || before.getValue().window.endBytes() <= offsetBytes) {
            misses++;
            return null;
        }
        hits++;
        Entry entry = before.getValue();
        entry.leases++;
        wake(entry);
        return entry;
    }

    /** Where the next region must end: at the NIC's limit, or at a region that exists. */
    private synchronized long gapEnd(NavigableMap<Long, Entry> known, long offsetBytes, long endBytes, Key key) {
        Domain domain = key.domain();
        if (regionsByDomain.getOrDefault(domain, 0L) >= domain.mode().maxRegions()) {
            throw new FabricException("%s has all of its %s regions in use"
                    .formatted(domain.nic(), domain.mode().maxRegions()));
        }
        long longestBytes = Math.max(1, domain.maxRegionBytes() / PAGE_BYTES - 1) * PAGE_BYTES;
        Long next = known.higherKey(offsetBytes);
        return offsetBytes + Math.min(longestBytes, (next == null ? endBytes : Math.min(next, endBytes)) - offsetBytes);
    }

    /** The region ends sooner where its dmabuf does. */
    private static Window register(Segment segment, long offsetBytes, long endBytes, Key key) {
        int fd = Domain.NO_FD;
        long fdOffsetBytes = 0;
        long sizeBytes = endBytes - offsetBytes;
        long skipBytes = offsetBytes;
        for (Dmabuf dmabuf : key.strategy() == Strategy.DMABUF ? segment.dmabufs() : List.<Dmabuf>of()) {
            if (skipBytes < dmabuf.sizeBytes()) {
                fd = dmabuf.fd();
                fdOffsetBytes = dmabuf.offsetBytes() + skipBytes;
                sizeBytes = Math.min(sizeBytes, dmabuf.sizeBytes() - skipBytes);
                break;
            }
            skipBytes -= dmabuf.sizeBytes();
        }
        long address = segment.bytes().address() + offsetBytes;
        Domain.Memory memory = switch (segment.device()) {
            case Host _ -> new Domain.Memory(Domain.Iface.SYSTEM, 0, address, sizeBytes, fd, fdOffsetBytes);
            case CudaDevice gpu ->
                new Domain.Memory(Domain.Iface.CUDA, gpu.ordinal(), address, sizeBytes, fd, fdOffsetBytes);
            case RocmDevice gpu ->
                new Domain.Memory(Domain.Iface.ROCR, gpu.ordinal(), address, sizeBytes, fd, fdOffsetBytes);
        };
        return new Window(offsetBytes, key.domain().register(memory, key.access()));
    }

    private synchronized Entry add(NavigableMap<Long, Entry> known, Key key, Window window) {
        Entry entry = new Entry(known, key, window);
        entry.leases = 1;
        known.put(window.offsetBytes(), entry);
        regionsByDomain.merge(key.domain(), 1L, Long::sum);
        registeredBytes += window.region().sizeBytes();
        return entry;
    }

    private synchronized List<Region> release(List<Entry> entries) {
        for (Entry entry : entries) {
            if (--entry.leases == 0 && entry.siblings.get(entry.window.offsetBytes()) == entry) {
                idle.add(entry);
                idleBytes += entry.window.region().sizeBytes();
            }
        }
        entries.clear();
        return evictBeyond(maxIdleBytes, maxIdleRegions);
    }

    /** Idle regions count against the same limits as the ones that are wanted. */
    void evictIdle() {
        closeAll(evictBeyond(0, 0));
    }

    private synchronized List<Region> evictBeyond(long bytes, int regions) {
        List<Region> evicted = new ArrayList<>();
        while (idleBytes > bytes || idle.size() > regions) {
            evictions++;
            evicted.add(unlink(idle.getFirst()));
        }
        return evicted;
    }

    private synchronized List<Region> forget(Segment segment) {
        List<Entry> entries = Objects.requireNonNull(allocations.remove(segment)).entries.values().stream()
                .flatMap(known -> known.values().stream())
                .toList();
        return entries.stream().map(this::unlink).toList();
    }

    private Region unlink(Entry entry) {
        wake(entry);
        entry.siblings.remove(entry.window.offsetBytes());
        regionsByDomain.computeIfPresent(entry.key.domain(), (_, count) -> count == 1 ? null : count - 1);
        registeredBytes -= entry.window.region().sizeBytes();
        return entry.window.region();
    }

    /** One that will not close does not keep the others' memory pinned. */
    private static void closeAll(List<Region> regions) {
        for (Region region : regions) {
            try {
                region.close();
            } catch (FabricException e) {
                LoggerFactory.getLogger(RegionCache.class).error("A region stays pinned: {}", e.getMessage());
            }
        }
    }

    private void wake(Entry entry) {
        if (idle.remove(entry)) {
            idleBytes -= entry.window.region().sizeBytes();
        }
    }

    synchronized Counts counts() {
        long regions =
                regionsByDomain.values().stream().mapToLong(Long::longValue).sum();
        return new Counts(hits, misses, evictions, regions, registeredBytes);
    }
}
