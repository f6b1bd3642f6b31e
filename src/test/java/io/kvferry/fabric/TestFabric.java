package io.kvferry.fabric;

import io.kvferry.path.Transport;
import io.kvferry.registration.Kernel;
import io.kvferry.registration.Registrar;
import java.net.InetAddress;
import java.nio.file.Path;
import java.util.List;
import java.util.function.LongSupplier;

public final class TestFabric {
    private static final Path ROOT = Path.of("/");

    private TestFabric() {}

    public static Fabric open(Provider provider, Path hostRoot, String... nics) {
        Library library = Library.load(System.getenv("KVFERRY_FABRIC_LIBRARY"), true);
        return new Fabric(library, provider, InetAddress.getLoopbackAddress(), List.of(nics), new Topology(hostRoot));
    }

    /** The real tcp provider, on loopback. */
    public static Fabric tcp() {
        return open(Provider.TCP, ROOT);
    }

    public static Transport transport(LongSupplier clockNs) {
        return transport(tcp(), clockNs);
    }

    public static Transport transport(Fabric fabric, LongSupplier clockNs) {
        return new Transport(fabric, new Registrar(fabric, new Topology(ROOT), new Kernel(ROOT), true), 1, clockNs);
    }
}
