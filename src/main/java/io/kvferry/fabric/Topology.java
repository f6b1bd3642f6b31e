package io.kvferry.fabric;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** The host's NICs and GPUs, as the sysfs under {@code root} shows them. GPUs are named by PCI address. */
public record Topology(Path root) {
    private static final String AMAZON = "0x1d0f";

    /** A container sees all of the host's, whether it may open them or not. */
    public List<String> rdmaDevices() {
        return list("sys/class/infiniband").map(File::getName).sorted().toList();
    }

    boolean isEfa(String device) {
        return read(nicFolder(device).resolve("vendor")).equals(AMAZON);
    }

    boolean canOpenRdmaDevices() {
        return list("dev/infiniband").anyMatch(file -> file.getName().startsWith("uverbs") && file.canWrite());
    }

    /** Asks no driver, since starting one takes seconds and memory. */
    public boolean hasNvidiaGpus() {
        return Files.exists(root.resolve("dev/nvidiactl"));
    }

    public Locality ofNic(String device) {
        return localityOf(nicFolder(device));
    }

    public Locality ofGpu(String pciAddress) {
        return localityOf(gpuFolder(pciAddress));
    }

    /** The largest window through which other devices reach a GPU's memory: BAR1 on NVIDIA's. 0 if unknown. */
    public long apertureBytes(String pciAddress) {
        return read(gpuFolder(pciAddress).resolve("resource"))
                .lines()
                .limit(6)
                .map(line -> line.replace("0x", "").split(" ", -1))
                .mapToLong(bar -> Long.parseUnsignedLong(bar[1], 16) - Long.parseUnsignedLong(bar[0], 16))
                .filter(lastByte -> lastByte > 0)
                .map(lastByte -> lastByte + 1)
                .max()
                .orElse(0);
    }

    /** Gives each GPU its nearest NICs. GPUs that have the same nearest ones divide them, in order. */
    public <N> Map<String, List<N>> pair(List<String> gpus, List<N> nics, Function<N, Locality> localityOf) {
        Map<List<N>, List<String>> rivals = new LinkedHashMap<>();
        for (String gpu : gpus.stream().distinct().sorted().toList()) {
            Locality place = ofGpu(gpu);
            Comparator<N> byCloseness = Comparator.comparingInt(nic -> place.closenessTo(localityOf.apply(nic)));
            N best = nics.stream().max(byCloseness).orElseThrow();
            List<N> nearest = nics.stream()
                    .filter(nic -> byCloseness.compare(nic, best) == 0)
                    .toList();
            rivals.computeIfAbsent(nearest, _ -> new ArrayList<>()).add(gpu);
        }
        Map<String, List<N>> pairs = new LinkedHashMap<>();
        rivals.forEach((shared, sharers) -> {
            for (int i = 0; i < sharers.size(); i++) {
                int first = i * shared.size() / sharers.size();
                int end = (i + 1) * shared.size() / sharers.size();
                pairs.put(sharers.get(i), shared.subList(first, Math.max(end, first + 1)));
            }
        });
        return pairs;
    }

    private Path nicFolder(String device) {
        return root.resolve("sys/class/infiniband").resolve(device).resolve("device");
    }

    private Path gpuFolder(String pciAddress) {
        return root.resolve("sys/bus/pci/devices").resolve(pciAddress);
    }

    private static Locality localityOf(Path device) {
        try {
            Path real = device.toRealPath();
            List<String> pciPath = IntStream.range(0, real.getNameCount())
                    .mapToObj(i -> real.getName(i).toString())
                    .dropWhile(name -> !name.matches("pci\\p{XDigit}+:\\p{XDigit}+"))
                    .toList();
            String node = read(real.resolve("numa_node"));
            return new Locality(
                    pciPath, node.isEmpty() ? -1 : Integer.parseInt(node), read(real.resolve("local_cpulist")));
        } catch (IOException softwareDevice) {
            return Locality.UNKNOWN;
        }
    }

    private Stream<File> list(String folder) {
        return Stream.ofNullable(root.resolve(folder).toFile().listFiles()).flatMap(Arrays::stream);
    }

    private static String read(Path attribute) {
        try {
            return Files.readString(attribute).strip();
        } catch (IOException absent) {
            return "";
        }
    }
}
