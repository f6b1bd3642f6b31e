package io.kvferry.api;

import io.kvferry.fabric.Libfabric;
import io.kvferry.path.PackedPath;
import io.kvferry.path.Path;
import io.kvferry.peer.Addresses;
import io.kvferry.peer.ClusterKey;
import io.kvferry.peer.Nonces;
import io.kvferry.transfer.Conductor;
import io.kvferry.transfer.Node;
import io.kvferry.transfer.PoolKeeper;
import io.kvferry.transfer.Timeline;
import java.net.InetAddress;
import java.util.Objects;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.boot.web.server.context.WebServerApplicationContext;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;

/** Builds a node from its parts. They close in the reverse order: pools, then lanes, then the conductor. */
@SpringBootApplication(proxyBeanMethods = false)
@EnableConfigurationProperties(Settings.class)
class NodeConfiguration {
    @Bean
    Whereabouts whereabouts(
            @Value("${server.address}") InetAddress listenHost, Settings settings, ApplicationContext context) {
        WebServerApplicationContext web = (WebServerApplicationContext) context;
        return Whereabouts.of(
                listenHost,
                settings,
                () -> Objects.requireNonNull(web.getWebServer()).getPort());
    }

    @Bean
    Libfabric fabric(Settings settings, Whereabouts whereabouts) {
        return new Libfabric(settings.fabric().library(), settings.fabric().provider(), whereabouts.fabricHost());
    }

    @Bean(destroyMethod = "shutdown")
    Conductor conductor() {
        return new Conductor();
    }

    @Bean
    Path path(Libfabric fabric, Settings settings) {
        return new PackedPath(fabric, settings.fabric().laneCount(), System::nanoTime);
    }

    @Bean
    ClusterKey clusterKey(Settings settings) {
        return new ClusterKey(settings.token());
    }

    @Bean
    Node node(ClusterKey key, Path path, Conductor conductor) {
        return new Node(Nonces.hex(8), key, path, PeerSockets::dial, new Timeline(conductor, System::nanoTime));
    }

    @Bean
    PoolKeeper poolKeeper(Node node, Path path, ClusterKey key, Whereabouts whereabouts) {
        Addresses addresses = new Addresses(key);
        return new PoolKeeper(node, path, () -> addresses.forNewPool(whereabouts.asPeer(node.id())));
    }
}
