package io.kvferry.api;

import io.kvferry.peer.Peer;
import java.net.InetAddress;
import java.net.UnknownHostException;
import java.util.function.IntSupplier;

/**
 * Where this node can be reached.
 *
 * @param fabricHost what the endpoints bind to; unbound, they would listen on the first NIC
 * @param port known only once the web server has started
 */
record Whereabouts(String advertisedHost, InetAddress fabricHost, IntSupplier port) {
    static Whereabouts of(InetAddress listenHost, Settings settings, IntSupplier port) {
        if (!listenHost.isLoopbackAddress() && settings.token().isEmpty()) {
            throw new StartupException("server.address is %s, which other hosts can reach: set --kvferry.token too"
                    .formatted(listenHost.getHostAddress()));
        }
        String advertised = settings.advertiseAddress();
        if (advertised.isEmpty() && listenHost.isAnyLocalAddress()) {
            throw new StartupException(
                    "server.address is %s, which peers cannot dial: set --kvferry.advertise-address too"
                            .formatted(listenHost.getHostAddress()));
        }
        if (advertised.isEmpty()) {
            return new Whereabouts(listenHost.getHostAddress(), listenHost, port);
        }
        try {
            InetAddress resolved = InetAddress.getByName(advertised);
            return new Whereabouts(
                    resolved.getHostAddress(), listenHost.isAnyLocalAddress() ? resolved : listenHost, port);
        } catch (UnknownHostException e) {
            throw new StartupException(
                    "kvferry.advertise-address must be an IP address or a host name, without a port: "
                            + e.getMessage());
        }
    }

    Peer asPeer(String nodeId) {
        return new Peer(nodeId, advertisedHost, port.getAsInt());
    }
}
