package io.kvferry.fabric;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class TopologyTest {
    private static final String SWITCH_A = "pci0000:10/0000:10:00.0/0000:11:00.0/";
    private static final String SWITCH_B = "pci0000:10/0000:10:01.0/0000:21:00.0/";

    @TempDir
    Path root;

    /** Two GPUs and four NICs on one switch, one of each on the next, and on the other socket each alone. */
    @BeforeEach
    void buildHost() {
        FakeHost host = new FakeHost(root);
        for (int i = 0; i < 4; i++) {
            host.nic("a" + i, FakeHost.AMAZON, SWITCH_A + "0000:12:0%d.0/0000:1%d:00.0".formatted(i, 3 + i), 0);
        }
        host.gpu(SWITCH_A + "0000:12:04.0/0000:18:00.0", 0)
                .gpu(SWITCH_A + "0000:12:05.0/0000:19:00.0", 0)
                .nic("b", FakeHost.AMAZON, SWITCH_B + "0000:22:00.0/0000:23:00.0", 0)
                .gpu(SWITCH_B + "0000:22:01.0/0000:24:00.0", 0)
                .nic("far", FakeHost.AMAZON, "pci0000:80/0000:81:00.0", 1)
                .gpu("pci0000:90/0000:91:00.0", 1);
    }

    private Map<String, List<String>> pair(List<String> gpus, String... nics) {
        Topology topology = new Topology(root);
        return topology.pair(gpus, List.of(nics), topology::ofNic);
    }

    @Test
    void gpusDivideTheNicsOfTheirSwitchAndOtherwiseKeepToTheirSocket() {
        List<String> gpus = List.of("0000:91:00.0", "0000:24:00.0", "0000:19:00.0", "0000:18:00.0");

        assertThat(pair(gpus, "a0", "a1", "a2", "a3", "b", "far"))
                .isEqualTo(Map.of(
                        "0000:18:00.0", List.of("a0", "a1"),
                        "0000:19:00.0", List.of("a2", "a3"),
                        "0000:24:00.0", List.of("b"),
                        "0000:91:00.0", List.of("far")));
    }

    @Test
    void aPodPairsOnlyWhatItWasGranted() {
        assertThat(pair(List.of("0000:19:00.0"), "a0", "a1", "b").values()).containsExactly(List.of("a0", "a1"));
        assertThat(pair(List.of("0000:18:00.0"), "b", "far").values()).containsExactly(List.of("b"));
        assertThat(pair(List.of("0000:18:00.0", "0000:19:00.0"), "far").values())
                .containsExactly(List.of("far"), List.of("far"));
    }

    @Test
    void devicesThatSysfsDoesNotPlaceAreAllEquallyNear() {
        assertThat(pair(List.of("0000:ff:00.0"), "rxe0", "rxe1").values()).containsExactly(List.of("rxe0", "rxe1"));
    }

    @Test
    void theApertureIsTheLargestBar() {
        new FakeHost(root).file("sys/bus/pci/devices/0000:91:00.0/resource", """
                0x00000000c0000000 0x00000000c0ffffff 0x0000000000040200
                0x0000021000000000 0x000002100fffffff 0x000000000014220c
                0x0000000000000000 0x0000000000000000 0x0000000000000000""");

        assertThat(new Topology(root).apertureBytes("0000:91:00.0")).isEqualTo(256 << 20);
        assertThat(new Topology(root).apertureBytes("0000:24:00.0")).isZero();
    }

    @Test
    void aThreadStartedNearADeviceStaysOnItsCpus() {
        String allowed = ownCpus();
        String first = allowed.split("\\D", -1)[0];

        CompletableFuture<String> child = new Locality(List.of(), 0, first + ",5000-5003")
                .near(() -> CompletableFuture.supplyAsync(TopologyTest::ownCpus, Thread.ofPlatform()::start));

        assertThat(child.join()).isEqualTo(first);
        assertThat(ownCpus()).isEqualTo(allowed);
        assertThat(new Locality(List.of(), 0, "5000").near(TopologyTest::ownCpus))
                .isEqualTo(allowed);
    }

    private static String ownCpus() {
        try {
            return Files.readString(Path.of("/proc/thread-self/status"))
                    .replaceAll("(?s).*Cpus_allowed_list:\\s*(\\S+).*", "$1");
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
