package io.kvferry.api;

import io.kvferry.fabric.Fabric;
import io.kvferry.path.Neighbours;
import io.kvferry.path.Pulses;
import io.kvferry.path.Threads;
import io.kvferry.path.Transport;
import io.kvferry.peer.ClusterKey;
import io.kvferry.peer.Nonces;
import io.kvferry.peer.Wire;
import io.kvferry.registration.Registrar;
import io.kvferry.registration.Setback;
import io.kvferry.transfer.Conductor;
import io.kvferry.transfer.Limits;
import io.kvferry.transfer.Node;
import io.kvferry.transfer.PoolKeeper;
import io.kvferry.transfer.Timeline;
import io.netty.channel.ChannelOption;
import java.net.InetAddress;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.boot.reactor.netty.NettyServerCustomizer;
import org.springframework.boot.ssl.SslBundles;
import org.springframework.boot.web.server.autoconfigure.ServerProperties;
import org.springframework.boot.web.server.context.WebServerApplicationContext;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.ComponentScan;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Import;
import org.springframework.http.client.ReactorResourceFactory;
import reactor.netty.resources.LoopResources;
import tools.jackson.databind.json.JsonMapper;

/** Builds a node from its parts. They close in the reverse order: pools, then endpoints, then their NICs. */
@Configuration(proxyBeanMethods = false)
@ComponentScan
@Import(SpringFeatures.class)
@EnableConfigurationProperties(Settings.class)
class NodeConfiguration {
    private static final Logger log = LoggerFactory.getLogger(NodeConfiguration.class);

    @Bean
    Whereabouts whereabouts(
            @Value("${server.address}") @Nullable InetAddress listenHost,
            Settings settings,
            Optional<PeerTls> tls,
            ApplicationContext context) {
        WebServerApplicationContext web = (WebServerApplicationContext) context;
        return Whereabouts.of(
                listenHost,
                settings,
                () -> Objects.requireNonNull(web.getWebServer()).getPort(),
                tls.isPresent());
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

    @Bean
    Pulses pulses() {
        return new Pulses(System::nanoTime);
    }

    @Bean(destroyMethod = "shutdown")
    Conductor conductor(Pulses pulses) {
        Conductor conductor = new Conductor();
        var _ = conductor.scheduleWithFixedDelay(pulses.watch(Conductor.NAME)::beat, 1, 1, TimeUnit.SECONDS);
        return conductor;
    }

    @Bean
    Transport transport(Registrar registrar, Settings settings, Pulses pulses) {
        return new Transport(registrar, settings.transportOptions(registrar.provider()), Threads.watchedBy(pulses));
    }

    @Bean
    ClusterKey clusterKey(Settings settings, Optional<TokenFile> file) {
        return file.map(TokenFile::key).orElseGet(() -> new ClusterKey(settings.token()));
    }

    @Bean
    @Nullable
    TokenFile tokenFile(Settings settings) {
        return settings.tokenFile().isEmpty() ? null : new TokenFile(Path.of(settings.tokenFile()));
    }

    @Bean
    @Nullable
    PeerTls peerTls(ServerProperties server, SslBundles bundles, Settings settings) {
        return PeerTls.of(server.getSsl(), bundles, settings);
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

    /** A caller whose host has vanished never closes its connection. */
    @Bean
    NettyServerCustomizer keepalive() {
        return server -> server.childOption(ChannelOption.SO_KEEPALIVE, true);
    }

    @Bean
    Borrower borrower(ClusterKey key, Settings settings) {
        return new Borrower(key, settings.sameGpu(), System::nanoTime);
    }

    @Bean
    Node node(
            Settings settings,
            Borrower borrower,
            ClusterKey key,
            Transport transport,
            Conductor conductor,
            ReactorResourceFactory eventLoops,
            Optional<PeerTls> tls,
            OutcomeMeters outcomes) {
        Wire.Dialer dialer = new PeerDialer(eventLoops.getLoopResources(), key, tls);
        return new Node(
                Nonces.hex(8),
                key,
                transport,
                settings.usesSameHost() ? borrower : Neighbours.NONE,
                dialer,
                new Timeline(conductor, System::nanoTime),
                Limits.forHeap(Runtime.getRuntime().maxMemory()),
                outcomes);
    }

    @Bean
    LineCalls lineCalls(Node node, ClusterKey key, JsonMapper json, OutcomeMeters outcomes) {
        return new LineCalls(node, key, json, outcomes::onRefusal);
    }

    @Bean
    PoolKeeper poolKeeper(Node node, Transport transport, Whereabouts whereabouts) {
        return new PoolKeeper(node, transport, () -> whereabouts.asPeer(node.id()));
    }
}
