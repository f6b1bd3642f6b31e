package io.kvferry.api;

import io.kvferry.fabric.Fabric;
import io.kvferry.fabric.FabricException;
import java.net.URI;
import java.util.List;
import java.util.stream.Stream;
import org.slf4j.LoggerFactory;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.SpringBootExceptionReporter;
import org.springframework.boot.WebApplicationType;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.boot.context.properties.bind.BindException;
import org.springframework.boot.web.server.PortInUseException;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.Ordered;
import org.springframework.core.annotation.Order;

/** A running node. */
public final class Server implements AutoCloseable {
    /** Starts the line of the log that gives the node's URL. */
    public static final String READY = "KVFerry is ready at ";

    private final ConfigurableApplicationContext context;

    private Server(ConfigurableApplicationContext context) {
        this.context = context;
    }

    /** Takes Spring properties, each like {@code --server.port=8080}. */
    public static Server start(String... properties) {
        Server server;
        try {
            server = new Server(SpringApplication.run(NodeConfiguration.class, properties));
        } catch (RuntimeException e) {
            throw new StartupException(explain(e));
        }
        // A signal can stop the node while it warms up.
        if (!server.context.isClosed()) {
            server.announce();
        }
        return server;
    }

    private void announce() {
        Fabric fabric = part(Fabric.class);
        LoggerFactory.getLogger(Server.class)
                .info(
                        READY + "{} over {} (libfabric {})",
                        url(),
                        fabric.provider(),
                        fabric.library().version());
    }

    /** Reads the properties as {@link #start} would, and starts nothing. */
    public static FabricChoices fabricChoices(String... properties) {
        SpringApplication reader = new SpringApplication(SettingsOnly.class);
        reader.setWebApplicationType(WebApplicationType.NONE);
        try (ConfigurableApplicationContext settings = reader.run(properties)) {
            return settings.getBean(Settings.class).fabricChoices();
        } catch (RuntimeException e) {
            throw new StartupException(explain(e));
        }
    }

    @EnableConfigurationProperties(Settings.class)
    static final class SettingsOnly {}

    public URI url() {
        return part(Whereabouts.class).localUrl();
    }

    <T> T part(Class<T> type) {
        return context.getBean(type);
    }

    /** Spring wraps the one sentence that matters in the names of the beans that needed it. */
    private static String explain(Throwable failure) {
        List<Throwable> chain = Stream.iterate(failure, cause -> cause != null, Throwable::getCause)
                .toList();
        String rootMessage = String.valueOf(chain.getLast().getMessage());
        for (Throwable cause : chain) {
            if (cause instanceof StartupException || cause instanceof FabricException) {
                return String.valueOf(cause.getMessage());
            }
            if (cause instanceof PortInUseException inUse) {
                return "port %s is in use: choose another with --server.port".formatted(inUse.getPort());
            }
            if (cause instanceof BindException binding) {
                return "cannot use the setting %s: %s".formatted(binding.getName(), rootMessage);
            }
        }
        return chain.getLast() instanceof NumberFormatException
                ? "a setting that must be a whole number, such as server.port, is not: " + rootMessage
                : "the node cannot start: " + rootMessage;
    }

    @Override
    public void close() {
        context.close();
    }

    /** Keeps Spring from logging a failed start, which {@link #start} reports. Named in spring.factories. */
    @Order(Ordered.HIGHEST_PRECEDENCE)
    static final class SilentReporter implements SpringBootExceptionReporter {
        @Override
        public boolean reportException(Throwable failure) {
            return true;
        }
    }
}
