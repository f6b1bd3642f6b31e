package io.kvferry.fabric;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ProviderTest {
    @Test
    void autoTakesTcpOnlyWhereThereIsNoRdmaDevice(@TempDir Path sysfs) throws IOException {
        assertThat(Provider.AUTO.resolve(sysfs.resolve("missing"))).isEqualTo("tcp");
        assertThat(Provider.AUTO.resolve(sysfs)).isEqualTo("tcp");

        Files.createDirectory(sysfs.resolve("mlx5_0"));

        assertThatThrownBy(() -> Provider.AUTO.resolve(sysfs)).hasMessageContaining("[mlx5_0]");
        assertThat(Provider.TCP.resolve(sysfs)).isEqualTo("tcp");
    }
}
