package io.kvferry.fabric;

import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.stream.Stream;

/** The operator's choice of transport. */
public enum Provider {
    AUTO,
    EFA,
    VERBS,
    TCP;

    static final String EFA_DIRECT = "efa-direct";

    public static Provider named(String name) {
        return Arrays.stream(values())
                .filter(provider -> provider.name().equalsIgnoreCase(name.strip()))
                .findFirst()
                .orElseThrow(() -> new FabricException(
                        "kvferry.fabric.provider is '%s', but must be auto, efa, verbs or tcp".formatted(name)));
    }

    /** tcp never stands in for RDMA unasked, since that would hide a tenfold slowdown. */
    public Provider resolve(Topology host) {
        if (this != AUTO) {
            return this;
        }
        List<String> devices = host.rdmaDevices();
        return devices.isEmpty() ? TCP : devices.stream().anyMatch(host::isEfa) ? EFA : VERBS;
    }

    /** efa-direct's messages end at 8 KiB, so chunks always take the efa fabric. */
    Query forMessages(String tcpHost) {
        return new Query(libfabricName(), this == EFA ? "efa" : "", this == TCP ? tcpHost : "", Query.FOR_MESSAGES);
    }

    /** The best first. tcp has none: it would serve a read from memory that was closed and reused meanwhile. */
    List<Query> forReads() {
        List<String> fabrics = switch (this) {
            case EFA -> List.of(EFA_DIRECT, "efa");
            case VERBS -> List.of("");
            case AUTO, TCP -> List.of();
        };
        return fabrics.stream()
                .flatMap(fabric -> Stream.of(Query.FOR_READS | Query.HMEM, Query.FOR_READS)
                        .map(caps -> new Query(libfabricName(), fabric, "", caps)))
                .toList();
    }

    private String libfabricName() {
        return this == VERBS ? "verbs;ofi_rxm" : toString();
    }

    @Override
    public String toString() {
        return name().toLowerCase(Locale.ROOT);
    }
}
