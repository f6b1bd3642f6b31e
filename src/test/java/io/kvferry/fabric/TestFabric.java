package io.kvferry.fabric;

import java.net.InetAddress;

public final class TestFabric {
    private TestFabric() {}

    /** The real tcp provider, on loopback. */
    public static Libfabric tcp() {
        return new Libfabric(System.getenv("KVFERRY_FABRIC_LIBRARY"), Provider.TCP, InetAddress.getLoopbackAddress());
    }
}
