package io.kvferry.registration;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.kvferry.fabric.FakeHost;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.zip.GZIPOutputStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class KernelTest {
    @TempDir
    Path root;

    @Test
    void theBestEvidenceOfRocmsOptionsIsBelieved() throws IOException {
        Kernel kernel = new Kernel(root, "5.15.0-91-generic");
        FakeHost host = new FakeHost(root);
        assertThat(kernel.optionsMissingForRocm()).isEmpty();

        host.file("proc/kallsyms", "0 T _stext");
        assertThat(kernel.optionsMissingForRocm()).containsExactly("CONFIG_PCI_P2PDMA");

        host.file("boot/config-5.15.0-91-generic", "# CONFIG_DMABUF_MOVE_NOTIFY is not set");
        assertThat(kernel.optionsMissingForRocm()).containsExactly("CONFIG_PCI_P2PDMA", "CONFIG_DMABUF_MOVE_NOTIFY");

        try (OutputStream config = new GZIPOutputStream(Files.newOutputStream(root.resolve("proc/config.gz")))) {
            config.write("CONFIG_PCI_P2PDMA=y\nCONFIG_DMABUF_MOVE_NOTIFY=y\n".getBytes(UTF_8));
        }
        assertThat(kernel.optionsMissingForRocm()).isEmpty();
    }

    @Test
    void anOldKernelCanHaveDmabufRegionsBackported() {
        assertThat(new Kernel(root, "5.12.0").predatesDmabufRegions()).isFalse();
        assertThat(new Kernel(root, "5.10.230-223.amzn2.x86_64").predatesDmabufRegions())
                .isTrue();

        new FakeHost(root).file("proc/kallsyms", "0 T ib_umem_dmabuf_get\t[ib_uverbs]");

        assertThat(new Kernel(root, "4.18.0-553.el8").predatesDmabufRegions()).isFalse();
    }
}
