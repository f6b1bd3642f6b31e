package io.kvferry.api;

import io.kvferry.fabric.Fabric;
import io.kvferry.path.Transport;
import io.kvferry.peer.Addresses;
import io.kvferry.peer.ClusterKey;
import io.kvferry.peer.Nonces;
import io.kvferry.peer.Wire;
import io.kvferry.registration.Registrar;
import io.kvferry.registration.Setback;
import io.kvferry.transfer.Conductor;
import io.kvferry.transfer.Node;
import io.kvferry.transfer.PoolKeeper;
import io.kvferry.transfer.Timeline;
import java.net.InetAddress;
import java.time.Duration;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.boot.web.server.context.WebServerApplicationContext;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.http.client.ReactorResourceFactory;
import reactor.netty.resources.LoopResources;

/** Builds a node from its parts. They close in the reverse order: pools, then endpoints, then their NICs. */
@SpringBootApplication(proxyBeanMethods = false)
@EnableConfigurationProperties(Settings.class)
class NodeConfiguration {
    private static final Logger log = LoggerFactory.getLogger(NodeConfiguration.class);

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
    Fabric fabric(Settings settings, Whereabouts whereabouts) {
        return settings.fabricChoices().openFabric(whereabouts.fabricHost());
    }

    @Bean
    Registrar registrar(Settings settings, Fabric fabric) {
        Registrar registrar = settings.fabricChoices().selfTest(fabric);
        for (Setback setback : registrar.unusableNics()) {
            log.warn("Going on without {}: {}. {}.", setback.nic(), setback.cause(), setback.fix());
        }
        return registrar;
    }

    @Bean(destroyMethod = "shutdown")
    Conductor conductor() {
        return new Conductor();
    }

    @Bean
    Transport transport(Fabric fabric, Registrar registrar, Settings settings) {
        return new Transport(fabric, registrar, settings.fabric().laneCount(), System::nanoTime);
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
    Node node(ClusterKey key, Transport transport, Conductor conductor, ReactorResourceFactory eventLoops) {
        Wire.Dialer dialer = PeerSockets.dialer(eventLoops.getLoopResources());
        return new Node(Nonces.hex(8), key, transport, dialer, new Timeline(conductor, System::nanoTime));
    }

    @Bean
    PoolKeeper poolKeeper(Node node, Transport transport, ClusterKey key, Whereabouts whereabouts) {
        Addresses addresses = new Addresses(key);
        return new PoolKeeper(node, transport, () -> addresses.forNewPool(whereabouts.asPeer(node.id())));
    }
}
