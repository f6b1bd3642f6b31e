package io.kvferry.api;

import io.kvferry.fabric.Fabric;
import io.kvferry.fabric.Library;
import io.kvferry.fabric.Provider;
import io.kvferry.fabric.Topology;
import io.kvferry.registration.Kernel;
import io.kvferry.registration.Registrar;
import java.net.InetAddress;
import java.nio.file.Path;
import java.util.List;

/** The settings that decide how a node meets its hardware. A node and the doctor take the same steps from them. */
public record FabricChoices(String library, Provider provider, List<String> nics, boolean dmabuf, Path hostRoot) {
    public Topology topology() {
        return new Topology(hostRoot);
    }

    public Kernel kernel() {
        return new Kernel(hostRoot);
    }

    public Library loadLibrary() {
        return Library.load(library.isEmpty() ? Library.usualOne(hostRoot) : library, dmabuf);
    }

    public Fabric openFabric(InetAddress tcpHost) {
        return new Fabric(loadLibrary(), provider, tcpHost, nics, topology());
    }

    public Registrar selfTest(Fabric fabric) {
        return new Registrar(fabric, topology(), kernel(), dmabuf);
    }
}
