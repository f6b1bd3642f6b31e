package io.kvferry.registration;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.kvferry.memory.Gpu;
import io.kvferry.memory.RocmDevice;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import java.util.zip.GZIPInputStream;

/** What the host's kernel offers to registration, as the files under {@code root} show it. */
public record Kernel(Path root, String release) {
    private static final String P2PDMA = "CONFIG_PCI_P2PDMA";
    private static final String MOVE_NOTIFY = "CONFIG_DMABUF_MOVE_NOTIFY";

    public Kernel(Path root) {
        this(root, System.getProperty("os.version"));
    }

    /** ib_umem_dmabuf_get came with Linux 5.12, and with some distributions' older kernels. */
    public boolean predatesDmabufRegions() {
        String[] numbers = release.split("\\D", -1);
        int major = Integer.parseInt(numbers[0]);
        return (major < 5 || (major == 5 && Integer.parseInt(numbers[1]) < 12)) && !hasSymbol("ib_umem_dmabuf_get");
    }

    /**
     * The options that an AMD GPU's dmabufs need and this kernel is known to lack. Without them, registration succeeds
     * and transfers fail. A container often cannot tell, which leaves it to the self-test.
     */
    public List<String> optionsMissingForRocm() {
        Optional<List<String>> config = Stream.of("proc/config.gz", "boot/config-" + release)
                .flatMap(file -> lines(file).stream())
                .findFirst();
        if (config.isEmpty()) {
            return hasSymbol("_stext") && !hasSymbol("pci_p2pdma_") ? List.of(P2PDMA) : List.of();
        }
        // An option that is not mentioned at all may have become unconditional.
        return Stream.of(P2PDMA, MOVE_NOTIFY)
                .filter(option -> option.equals(P2PDMA)
                        ? !config.get().contains(option + "=y")
                        : config.get().contains("# " + option + " is not set"))
                .toList();
    }

    /** Whether some module lets this kind of NIC resolve the GPU's bare addresses. */
    public boolean hasPeerMemory(Gpu gpu, boolean forEfa) {
        List<String> signs;
        if (gpu instanceof RocmDevice) {
            signs = forEfa ? List.of() : List.of("sys/kernel/mm/memory_peers/amdkfd");
        } else {
            signs = forEfa
                    ? List.of("sys/module/efa_nv_peermem")
                    : List.of("sys/module/nvidia_peermem", "sys/module/nv_peer_mem");
        }
        return signs.stream().map(root::resolve).anyMatch(Files::exists);
    }

    /** In the default size, which is what libfabric takes its own buffers from. */
    public long freeHugePages() {
        return lines("proc/meminfo").orElse(List.of()).stream()
                .filter(line -> line.startsWith("HugePages_Free:"))
                .mapToLong(line -> Long.parseLong(line.replaceAll("\\D", "")))
                .sum();
    }

    private boolean hasSymbol(String part) {
        return lines("proc/kallsyms").orElse(List.of()).stream().anyMatch(line -> line.contains(part));
    }

    private Optional<List<String>> lines(String file) {
        try (InputStream raw = Files.newInputStream(root.resolve(file));
                InputStream in = file.endsWith(".gz") ? new GZIPInputStream(raw) : raw) {
            return Optional.of(new String(in.readAllBytes(), ISO_8859_1).lines().toList());
        } catch (IOException absent) {
            return Optional.empty();
        }
    }
}
