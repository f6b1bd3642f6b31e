package io.kvferry.registration;

import io.kvferry.fabric.Access;
import io.kvferry.fabric.Domain;
import io.kvferry.fabric.Fabric;
import io.kvferry.fabric.FabricException;
import io.kvferry.fabric.Nic;
import io.kvferry.fabric.Provider;
import io.kvferry.memory.Device;
import io.kvferry.memory.Gpu;
import io.kvferry.memory.Host;
import io.kvferry.memory.MemoryException;
import io.kvferry.memory.RocmDevice;
import io.kvferry.memory.Segment;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;

/** Registration can succeed where transfers then fail or go astray, so nothing is used before it has moved bytes. */
record SelfTest(Fabric fabric, Kernel kernel, boolean allowsDmabuf, RegionCache cache, GpuContexts contexts) {
    private static final String FIX_NO_READS =
            "Choose an instance type whose NICs have it, and leave FI_EFA_USE_DEVICE_RDMA unset";

    /** Returns why the NIC cannot carry messages, if it cannot. */
    Optional<Setback> proveMessages(Nic nic) {
        try (Domain domain = fabric.open(nic, nic.messages());
                Scratch scratch = new Scratch(Host.MEMORY);
                Loopback loopback = new Loopback(domain)) {
            long descriptor = slotDescriptor(cache, domain, scratch.segment());
            MemorySegment bytes = scratch.segment().bytes();
            scratch.prove(() ->
                    loopback.send(bytes.asSlice(0, Scratch.HALF_BYTES), bytes.asSlice(Scratch.HALF_BYTES), descriptor));
            return Optional.empty();
        } catch (FabricException e) {
            return Optional.of(Setback.of(nic, Strategy.HOST, e));
        }
    }

    /** The region lasts as long as the segment. */
    static long slotDescriptor(RegionCache cache, Domain domain, Segment slots) {
        if (!domain.mode().needsRegisteredBuffers()) {
            return 0;
        }
        RegionCache.Key key = new RegionCache.Key(domain, Access.SLOTS, Strategy.HOST);
        return cache.acquire(slots, 0, slots.sizeBytes(), key)
                .windows()
                .getFirst()
                .region()
                .descriptor();
    }

    Pairing proveReads(Device device, Nic nic, Function<Nic, Domain> domains) {
        List<Strategy> proven = new ArrayList<>();
        List<Setback> setbacks = new ArrayList<>();
        for (Strategy strategy : Strategy.forMemoryOf(device)) {
            ruledOut(device, nic, strategy)
                    .or(() -> read(device, nic, strategy, domains))
                    .ifPresentOrElse(setbacks::add, () -> proven.add(strategy));
        }
        return new Pairing(device, nic, List.copyOf(proven), List.copyOf(setbacks));
    }

    /** What is known to fail, or to seem to work and then fail, is not tried. */
    private Optional<Setback> ruledOut(Device device, Nic nic, Strategy strategy) {
        if (nic.reads().isEmpty()) {
            return setback(nic, strategy, "the NIC has no RDMA read", FIX_NO_READS);
        }
        if (!(device instanceof Gpu gpu)) {
            return Optional.empty();
        }
        if (!nic.reads().get().takesGpuMemory()) {
            return setback(nic, strategy, "libfabric has no GPU support (FI_HMEM) for this NIC", Setback.FIX_LIBRARY);
        }
        if (strategy == Strategy.PEER_MEMORY) {
            return kernel.hasPeerMemory(gpu, fabric.provider() == Provider.EFA)
                    ? Optional.empty()
                    : setback(nic, strategy, "no peer-memory module is loaded", "Load the GPU's peer-memory module");
        }
        if (!allowsDmabuf) {
            return setback(nic, strategy, "it is switched off", "Set kvferry.registration.dmabuf=true");
        }
        if (!fabric.library().takesDmabufs()) {
            return setback(nic, strategy, "libfabric or the shim's headers are older than 1.20", Setback.FIX_LIBRARY);
        }
        List<String> missing = gpu instanceof RocmDevice ? kernel.optionsMissingForRocm() : List.of();
        return missing.isEmpty()
                ? Optional.empty()
                : setback(
                        nic,
                        strategy,
                        "the kernel lacks " + String.join(" and ", missing),
                        "Boot a kernel that has it");
    }

    private Optional<Setback> read(Device device, Nic nic, Strategy strategy, Function<Nic, Domain> domains) {
        try (Scratch scratch = new Scratch(device);
                Loopback loopback = new Loopback(domains.apply(nic))) {
            if (loopback.endpoint().emulatesReads()) {
                return setback(nic, strategy, "the NIC has no RDMA read", FIX_NO_READS);
            }
            if (device instanceof Gpu && !loopback.endpoint().reachesGpus()) {
                return setback(nic, strategy, "libfabric found no peer-to-peer path to GPUs", Setback.FIX_PEER_TO_PEER);
            }
            RegionCache.Key key = new RegionCache.Key(domains.apply(nic), Access.POOL, strategy);
            // The lease ends with the scratch memory, after the endpoints, since a read may still be in flight.
            RegionCache.Lease lease = contexts.inContextOf(
                    scratch.segment(), () -> cache.acquire(scratch.segment(), 0, 2 * Scratch.HALF_BYTES, key));
            scratch.prove(() -> loopback.read(lease.windows().getFirst().region(), Scratch.HALF_BYTES));
            return Optional.empty();
        } catch (FabricException | MemoryException e) {
            return Optional.of(Setback.of(nic, strategy, e));
        }
    }

    private static Optional<Setback> setback(Nic nic, Strategy strategy, String cause, String fix) {
        return Optional.of(new Setback(nic.name(), strategy, cause, fix));
    }
}
