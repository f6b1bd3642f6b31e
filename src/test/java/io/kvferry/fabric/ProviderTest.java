package io.kvferry.fabric;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ProviderTest {
    @TempDir
    Path root;

    @Test
    void autoTakesTcpOnlyWhereThereIsNoRdmaDevice() {
        Topology topology = new Topology(root);
        assertThat(Provider.AUTO.resolve(topology)).isEqualTo(Provider.TCP);

        new FakeHost(root).nic("mlx5_0", FakeHost.MELLANOX, "pci0000:00/0000:00:01.0", 0);
        assertThat(Provider.AUTO.resolve(topology)).isEqualTo(Provider.VERBS);

        new FakeHost(root).nic("rdmap2s0", FakeHost.AMAZON, "pci0000:00/0000:00:02.0", 0);
        assertThat(Provider.AUTO.resolve(topology)).isEqualTo(Provider.EFA);
        assertThat(Provider.TCP.resolve(topology)).isEqualTo(Provider.TCP);
    }

    @Test
    void aNicThatTheProviderLacksIsNamed() {
        assertThatThrownBy(() -> TestFabric.open(Provider.TCP, root, "mlx5_9"))
                .hasMessageContaining("kvferry.fabric.nics names 'mlx5_9', but the tcp provider has [");
    }
}
