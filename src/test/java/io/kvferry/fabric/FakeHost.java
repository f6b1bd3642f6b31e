package io.kvferry.fabric;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** Writes the parts of a host's /sys, /proc and /boot that KVFerry reads. */
public record FakeHost(Path root) {
    public static final String AMAZON = "0x1d0f";
    public static final String MELLANOX = "0x15b3";

    /** The path is like {@code pci0000:44/0000:44:00.0/0000:4f:00.0}. */
    public FakeHost nic(String name, String vendor, String pciPath, int numaNode) {
        Path device = device(pciPath, numaNode);
        file(root.relativize(device.resolve("vendor")).toString(), vendor);
        return link("sys/class/infiniband/" + name + "/device", device);
    }

    public FakeHost gpu(String pciPath, int numaNode) {
        device(pciPath, numaNode);
        return this;
    }

    private Path device(String pciPath, int numaNode) {
        Path device = root.resolve("sys/devices/" + pciPath);
        file("sys/devices/" + pciPath + "/numa_node", String.valueOf(numaNode));
        link("sys/bus/pci/devices/" + device.getFileName(), device);
        return device;
    }

    public FakeHost file(String name, String text) {
        try {
            Files.createDirectories(root.resolve(name).getParent());
            Files.writeString(root.resolve(name), text + "\n");
            return this;
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private FakeHost link(String name, Path target) {
        try {
            Files.createDirectories(root.resolve(name).getParent());
            Files.createSymbolicLink(root.resolve(name), target);
            return this;
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
