package io.kvferry.api;

import io.kvferry.fabric.Libfabric;
import io.kvferry.fabric.Provider;
import io.kvferry.path.PackedPath;
import io.kvferry.path.Path;
import io.kvferry.peer.Addresses;
import io.kvferry.peer.ClusterKey;
import io.kvferry.peer.Nonces;
import io.kvferry.peer.Wire;
import io.kvferry.transfer.Conductor;
import io.kvferry.transfer.Node;
import io.kvferry.transfer.PoolKeeper;
import io.kvferry.transfer.Timeline;
import java.net.InetAddress;
import java.time.Duration;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.boot.web.server.context.WebServerApplicationContext;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.http.client.ReactorResourceFactory;
import reactor.netty.resources.LoopResources;

/** Builds a node from its parts. They close in the reverse order: pools, then lanes, then the conductor. */
@SpringBootApplication(proxyBeanMethods = false)
@EnableConfigurationProperties(Settings.class)
class NodeConfiguration {
    @Bean
    Whereabouts whereabouts(
            @Value("${server.address}") @Nullable InetAddress listenHost,
            Settings settings,
            ApplicationContext context) {
        WebServerApplicationContext web = (WebServerApplicationContext) context;
        return Whereabouts.of(
                listenHost,
                settings,
                () -> Objects.requireNonNull(web.getWebServer()).getPort());
    }

    @Bean
    Libfabric fabric(Settings settings, Whereabouts whereabouts) {
        return new Libfabric(
                settings.fabric().library(), Provider.named(settings.fabric().provider()), whereabouts.fabricHost());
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

    /** The node's own event loops. Reactor's global ones would have a thread for each of a GPU host's many cores. */
    @Bean
    ReactorResourceFactory eventLoops() {
        ReactorResourceFactory loops = new ReactorResourceFactory();
        loops.setUseGlobalResources(false);
        loops.setShutdownQuietPeriod(Duration.ZERO);
        loops.setLoopResourcesSupplier(() -> LoopResources.create(
                "kvferry-http", Math.min(4, Runtime.getRuntime().availableProcessors()), true));
        return loops;
    }

    @Bean
    Node node(ClusterKey key, Path path, Conductor conductor, ReactorResourceFactory eventLoops) {
        Wire.Dialer dialer = PeerSockets.dialer(eventLoops.getLoopResources());
        return new Node(Nonces.hex(8), key, path, dialer, new Timeline(conductor, System::nanoTime));
    }

    @Bean
    PoolKeeper poolKeeper(Node node, Path path, ClusterKey key, Whereabouts whereabouts) {
        Addresses addresses = new Addresses(key);
        return new PoolKeeper(node, path, () -> addresses.forNewPool(whereabouts.asPeer(node.id())));
    }
}
