package io.kvferry.fabric;

import java.io.File;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Locale;

/** The operator's choice of transport. */
public enum Provider {
    AUTO,
    EFA,
    VERBS,
    TCP;

    public static Provider named(String name) {
        return Arrays.stream(values())
                .filter(provider -> provider.name().equalsIgnoreCase(name.strip()))
                .findFirst()
                .orElseThrow(() -> new FabricException(
                        "kvferry.fabric.provider is '%s', but must be auto, efa, verbs or tcp".formatted(name)));
    }

    /**
     * Returns libfabric's name for the provider to open. tcp never stands in for RDMA unasked, since that would hide a
     * tenfold slowdown.
     *
     * @param rdmaDevices sysfs's folder of RDMA devices
     */
    String resolve(Path rdmaDevices) {
        if (this == EFA || this == VERBS) {
            throw new FabricException("this release has no %s transport: set --kvferry.fabric.provider=tcp"
                    .formatted(name().toLowerCase(Locale.ROOT)));
        }
        File[] devices = rdmaDevices.toFile().listFiles();
        if (this == AUTO && devices != null && devices.length > 0) {
            throw new FabricException(
                    "this host has RDMA devices %s, which this release cannot use: set --kvferry.fabric.provider=tcp"
                            .formatted(Arrays.stream(devices)
                                    .map(File::getName)
                                    .sorted()
                                    .toList()));
        }
        return "tcp";
    }
}
