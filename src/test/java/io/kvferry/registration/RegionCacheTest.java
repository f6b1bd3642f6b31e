package io.kvferry.registration;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.kvferry.fabric.Access;
import io.kvferry.fabric.Domain;
import io.kvferry.fabric.EfaDouble;
import io.kvferry.fabric.Fabric;
import io.kvferry.fabric.Provider;
import io.kvferry.fabric.TestFabric;
import io.kvferry.memory.Device;
import io.kvferry.memory.Host;
import io.kvferry.memory.Segment;
import io.kvferry.registration.RegionCache.Lease;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** Through the real shim, on a double whose regions end at 4 MiB. */
@Tag("doubles")
class RegionCacheTest {
    private static final int MIB = 1 << 20;

    @RegisterExtension
    final EfaDouble efa = new EfaDouble();

    private final Fabric fabric = TestFabric.open(Provider.EFA, Path.of("/"));
    private final List<Domain> domains = fabric.nics().stream()
            .map(nic -> fabric.open(nic, nic.reads().orElseThrow()))
            .toList();
    private final RegionCache.Key key = new RegionCache.Key(domains.getFirst(), Access.POOL, Strategy.HOST);
    private final RegionCache cache = new RegionCache(3 * MIB, 4);
    private final Segment segment = Host.MEMORY.allocate(16 * MIB);
    private final long registrationsBefore = efa.count("registrations");

    @AfterEach
    void regionsCloseWithTheirMemory() {
        segment.close();
        assertThat(cache.counts()).extracting("regions", "bytes").containsOnly(0L);
        domains.forEach(Domain::close);
    }

    private long registrations() {
        return efa.count("registrations") - registrationsBefore;
    }

    private static List<String> rangesOf(Lease lease) {
        return lease.windows().stream()
                .map(window -> window.offsetBytes() / 1024 + "-" + window.endBytes() / 1024)
                .toList();
    }

    @Test
    void aRangeReusesWhatCoversItAndRegistersOnlyTheGaps() {
        cache.acquire(segment, MIB, 2 * MIB, key);

        assertThat(rangesOf(cache.acquire(segment, MIB + 5, MIB + 9, key))).containsExactly("1024-2048");
        assertThat(rangesOf(cache.acquire(segment, 0, 3 * MIB, key)))
                .containsExactly("0-1024", "1024-2048", "2048-3072");
        assertThat(cache.counts()).extracting("hits", "misses").containsExactly(2L, 3L);
        assertThat(registrations()).isEqualTo(3);
    }

    @Test
    void anotherNicOrAccessNeverHits() {
        cache.acquire(segment, 0, MIB, key);
        cache.acquire(segment, 0, MIB, new RegionCache.Key(domains.getLast(), Access.POOL, Strategy.HOST));
        cache.acquire(segment, 0, MIB, new RegionCache.Key(domains.getFirst(), Access.SLOTS, Strategy.HOST));

        assertThat(registrations()).isEqualTo(3);
    }

    @Test
    void aLongRangeIsSplitAtTheNicsLimitAndNeverShortened() {
        assertThat(rangesOf(cache.acquire(segment, 0, 9 * MIB, key)))
                .containsExactly("0-4032", "4032-8064", "8064-9216");
    }

    @Test
    void onlyIdleRegionsAreEvictedAndTheLongestIdleFirst() {
        Lease held = cache.acquire(segment, 0, MIB, key);
        cache.acquire(segment, 0, MIB, key).close();
        IntStream.range(1, 6)
                .forEach(i -> cache.acquire(segment, (long) i * MIB, (i + 1L) * MIB, key)
                        .close());
        assertThat(cache.counts()).extracting("evictions", "regions").containsExactly(2L, 4L);

        assertThat(cache.acquire(segment, 0, 1, key).windows()).isEqualTo(held.windows());
        cache.acquire(segment, 3 * MIB, 6 * MIB, key);
        assertThat(registrations()).isEqualTo(6);

        IntStream.range(0, 9)
                .forEach(i -> cache.acquire(segment, 8 * MIB + i, 8 * MIB + i + 1, key)
                        .close());
        assertThat(cache.counts().regions()).isEqualTo(4 + 4);
    }

    @Test
    void concurrentCallersShareOneRegistration() {
        efa.set("register_ms", 100);

        List<CompletableFuture<Lease>> callers = IntStream.range(0, 8)
                .mapToObj(_ -> CompletableFuture.supplyAsync(
                        () -> cache.acquire(segment, 0, MIB, key), Thread.ofPlatform()::start))
                .toList();

        assertThat(callers.stream().map(caller -> caller.join().windows()).distinct())
                .hasSize(1);
        assertThat(registrations()).isOne();
    }

    @Test
    void memoryAllocatedAgainAtTheSameAddressGetsANewRegion() {
        long address = segment.bytes().address();
        Segment first = new Segment(
                Host.MEMORY,
                Segment.Kind.PLAIN,
                address,
                MIB,
                () -> assertThat(cache.counts().regions()).isZero());
        Lease stale = cache.acquire(first, 0, MIB, key);
        long staleKey = stale.windows().getFirst().region().key();
        first.close();

        Lease fresh = cache.acquire(segment, 0, MIB, key);
        stale.close();

        assertThat(fresh.windows().getFirst().region().key()).isNotEqualTo(staleKey);
        assertThat(cache.counts()).extracting("hits", "regions").containsExactly(0L, 1L);
    }

    @Test
    void aFailureHalfWayHoldsNothing() {
        efa.set("room", 5 * MIB);

        assertThatThrownBy(() -> cache.acquire(segment, 0, 9 * MIB, key)).hasMessageContaining("errno 12");

        assertThat(cache.counts().regions()).isZero();
    }

    @Test
    void allNicsShareOneExportWhichClosesWithItsMemory() throws IOException {
        long before = openDmabufs();
        try (Segment vram = Device.named("cuda:0").allocate(9 * MIB)) {
            for (Domain domain : domains) {
                new GpuContexts()
                        .inContextOf(
                                vram,
                                () -> cache.acquire(
                                        vram, 0, 9 * MIB, new RegionCache.Key(domain, Access.POOL, Strategy.DMABUF)));
            }

            assertThat(registrations()).isEqualTo(6);
            assertThat(openDmabufs()).isEqualTo(before + 1);
        }
        assertThat(openDmabufs()).isEqualTo(before);
    }

    private static long openDmabufs() throws IOException {
        try (Stream<Path> descriptors = Files.list(Path.of("/proc/self/fd"))) {
            return descriptors.filter(RegionCacheTest::isDmabuf).count();
        }
    }

    private static boolean isDmabuf(Path descriptor) {
        try {
            return Files.readSymbolicLink(descriptor).toString().contains("dmabuf-double");
        } catch (IOException closedMeanwhile) {
            return false;
        }
    }
}
