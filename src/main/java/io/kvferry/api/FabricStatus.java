package io.kvferry.api;

import io.kvferry.fabric.Fabric;
import io.kvferry.fabric.Nic;
import io.kvferry.path.Traffic;
import io.kvferry.path.Transport;
import io.kvferry.registration.Pairing;
import io.kvferry.registration.Registrar;
import io.kvferry.registration.Setback;
import io.kvferry.registration.Strategy;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A node's fabric as JSON. */
record FabricStatus(
        String provider,
        String libraryVersion,
        String headerVersion,
        int endpoints,
        int slotBytes,
        List<NicStatus> nics,
        List<PairingStatus> pairings) {

    /** @param directFabric absent where the NIC has no direct path */
    record NicStatus(
            String name, @Nullable String directFabric, long reads, long readBytes, long packedBytes, long failures) {
        static NicStatus of(Nic nic, Traffic.Counters counters) {
            return new NicStatus(
                    nic.name(),
                    nic.reads().map(Nic.Mode::fabric).orElse(null),
                    counters.reads().sum(),
                    counters.readBytes().sum(),
                    counters.packedBytes().sum(),
                    counters.failures().sum());
        }
    }

    /** What the self-test found. */
    record PairingStatus(String memory, String nic, List<Strategy> proven, List<Setback> setbacks) {
        static PairingStatus of(Pairing pairing) {
            return new PairingStatus(
                    pairing.device().toString(), pairing.nic().name(), pairing.proven(), pairing.setbacks());
        }
    }

    static FabricStatus of(Fabric fabric, Registrar registrar, Transport transport) {
        return new FabricStatus(
                fabric.provider().toString(),
                fabric.library().version().toString(),
                fabric.library().headerVersion().toString(),
                transport.packed().lanes().size(),
                transport.options().slots().sizeBytes(),
                registrar.nicsInUse().stream()
                        .map(nic -> NicStatus.of(nic, transport.traffic().of(nic)))
                        .toList(),
                registrar.pairings().stream().map(PairingStatus::of).toList());
    }
}
