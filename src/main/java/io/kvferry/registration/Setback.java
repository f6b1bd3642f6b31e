package io.kvferry.registration;

import io.kvferry.fabric.Access;
import io.kvferry.fabric.FabricException;
import io.kvferry.fabric.Nic;
import io.kvferry.memory.Segment;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/** Why one strategy does not serve on one NIC, and what would most likely change that. */
public record Setback(String nic, Strategy strategy, String cause, String fix) {
    private static final int EPERM = 1;
    private static final int ENOMEM = 12;
    private static final int EFAULT = 14;
    private static final int ENOSYS = 38;
    private static final int EOPNOTSUPP = 95;
    private static final int EADDRNOTAVAIL = 99;

    static final String FIX_LIBRARY = "Use a libfabric of 1.20 or newer that was built for this GPU, such as AWS's, "
            + "and let it find libcudart.so or libhsa-runtime64.so";
    static final String FIX_PEER_TO_PEER = "Check that the NIC can reach the GPU: the instance type, the IOMMU in "
            + "passthrough mode, and ACS off on the PCIe switch between them";
    static final String FIX_LINK =
            "Check that the port is up, and for EFA that the security group admits all traffic " + "to and from itself";
    private static final String FIX_ADDRESS = "Check that the node's address is this host's, and that any range from "
            + "FI_TCP_PORT_LOW_RANGE to FI_TCP_PORT_HIGH_RANGE has free ports";
    private static final String FIX_DMABUF =
            "dmabuf needs Linux 5.12, rdma-core 34, a NIC driver that imports it, and NVIDIA's open kernel module";

    static Setback of(Nic nic, Strategy strategy, RuntimeException failure) {
        int errno = failure instanceof FabricException refusal ? refusal.errno() : 0;
        boolean isFromNic = failure instanceof FabricException;
        String fix;
        if (strategy == Strategy.HOST) {
            fix = switch (errno) {
                case ENOMEM, EPERM ->
                    Memlock.current().binds()
                            ? Memlock.FIX
                            : "Use huge pages or a smaller pool: a NIC's page table is finite";
                case EFAULT, EOPNOTSUPP -> "Keep the pool in shared memory, and not in a file on disk";
                case EADDRNOTAVAIL -> FIX_ADDRESS;
                default -> FIX_LINK;
            };
        } else {
            fix = switch (errno) {
                case ENOMEM ->
                    "The GPU's BAR1 window or the NIC is full: compare BAR1 in `kvferry doctor` with the pools' size";
                case ENOSYS -> FIX_LIBRARY;
                case 0 -> isFromNic ? FIX_PEER_TO_PEER : FIX_DMABUF;
                default -> strategy == Strategy.DMABUF ? FIX_DMABUF : FIX_PEER_TO_PEER;
            };
        }
        return new Setback(nic.name(), strategy, String.valueOf(failure.getMessage()), fix);
    }

    /** NICs that failed alike are named together. */
    public static String list(List<Setback> setbacks) {
        Map<List<String>, String> nicsByFailure = setbacks.stream()
                .collect(Collectors.groupingBy(
                        setback -> List.of(setback.strategy().toString(), setback.cause()),
                        LinkedHashMap::new,
                        Collectors.mapping(Setback::nic, Collectors.joining(", "))));
        return nicsByFailure.entrySet().stream()
                .map(entry -> "%s on %s: %s"
                        .formatted(
                                entry.getKey().getFirst(),
                                entry.getValue(),
                                entry.getKey().getLast()))
                .collect(Collectors.joining("; "));
    }

    /** All that an operator needs, in one line. */
    static String report(String owner, Segment segment, Access access, List<Setback> setbacks) {
        return "cannot register %s: %s bytes at 0x%x in %s, for %s. Tried %s. %s. Likely fix: %s."
                .formatted(
                        owner,
                        segment.sizeBytes(),
                        segment.bytes().address(),
                        segment.device(),
                        access,
                        list(setbacks),
                        Memlock.current(),
                        setbacks.getFirst().fix());
    }
}
