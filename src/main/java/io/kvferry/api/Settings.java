package io.kvferry.api;

import io.kvferry.fabric.Provider;
import io.kvferry.memory.Host;
import io.kvferry.path.Checksums;
import io.kvferry.path.Slots;
import io.kvferry.path.Transport;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;
import org.springframework.boot.convert.DurationUnit;

/** The {@code kvferry.*} properties, which docs/configuration.md describes. A misspelt one stops the start. */
@ConfigurationProperties(prefix = "kvferry", ignoreUnknownFields = false)
record Settings(
        @DefaultValue("") String token,
        @DefaultValue("") String tokenFile,
        @DefaultValue("") String advertiseAddress,
        @DefaultValue("") String peerCertificateName,
        @DefaultValue("packed") String checksums,

        @DefaultValue("25s") @DurationUnit(ChronoUnit.SECONDS)
        Duration drainTimeout,

        @DefaultValue("") String attachSocket,
        @Nullable Boolean sameHost,
        @DefaultValue("false") boolean sameGpu,
        @DefaultValue("true") boolean warmUp,
        @DefaultValue("/") String hostRoot,
        @DefaultValue FabricSettings fabric,
        @DefaultValue RegistrationSettings registration) {

    Settings {
        // A secret that was saved with an editor or with echo ends in a newline.
        token = token.strip();
        tokenFile = tokenFile.strip();
        advertiseAddress = advertiseAddress.strip();
        peerCertificateName = peerCertificateName.strip();
        if (flawOf(token) instanceof String flaw) {
            throw new StartupException("kvferry.token " + flaw);
        }
        if (!token.isEmpty() && !tokenFile.isEmpty()) {
            throw new StartupException("set kvferry.token or kvferry.token-file, and not both");
        }
        if (drainTimeout.isNegative() || drainTimeout.compareTo(Duration.ofHours(1)) > 0) {
            throw new StartupException("kvferry.drain-timeout must be from 0s to 1h");
        }
    }

    /** Spring and Kubernetes both leave a variable that is not set as it was written, for anyone to guess. */
    static @Nullable String flawOf(String token) {
        if (!token.matches("[ -~]*")) {
            return "must be printable ASCII, since it travels in an HTTP header";
        }
        return token.matches(".*\\$(\\{[\\w.-]+}|\\([\\w.-]+\\)).*") ? "names a variable that is not set" : null;
    }

    boolean hasToken() {
        return !token.isEmpty() || !tokenFile.isEmpty();
    }

    /** Whoever names a provider means it to carry the bytes. */
    boolean usesSameHost() {
        return Objects.requireNonNullElse(sameHost, Provider.named(fabric.provider()) == Provider.AUTO);
    }

    /** RDMA would lock larger slots in memory, once for each NIC, and moves most VRAM without them. */
    Transport.Options transportOptions(Provider provider) {
        Checksums chosen = Arrays.stream(Checksums.values())
                .filter(value -> value.name().equalsIgnoreCase(checksums.strip()))
                .findFirst()
                .orElseThrow(() -> new StartupException(
                        "kvferry.checksums is '%s', but must be packed, all or none".formatted(checksums)));
        int lanes = fabric.laneCount();
        boolean packsVram =
                provider == Provider.TCP && fabricChoices().topology().hasNvidiaGpus();
        return new Transport.Options(lanes, packsVram ? Slots.forVram(lanes, Host.totalBytes()) : Slots.SMALL, chosen);
    }

    record FabricSettings(
            @DefaultValue("auto") String provider,
            @DefaultValue("") String library,
            @DefaultValue List<String> nics,
            @Nullable Integer endpoints) {

        int laneCount() {
            if (endpoints != null && (endpoints < 1 || endpoints > Transport.MAX_ENDPOINTS)) {
                throw new StartupException("kvferry.fabric.endpoints is %s, but must be from 1 to %s"
                        .formatted(endpoints, Transport.MAX_ENDPOINTS));
            }
            return endpoints == null ? Transport.defaultLaneCount() : endpoints;
        }
    }

    record RegistrationSettings(@DefaultValue("true") boolean dmabuf) {}

    FabricChoices fabricChoices() {
        Path root = Path.of(hostRoot.strip());
        if (!root.isAbsolute() || !Files.isDirectory(root)) {
            throw new StartupException("kvferry.host-root is '%s', but must be a folder's full path".formatted(root));
        }
        List<String> nics = fabric.nics().stream()
                .map(String::strip)
                .filter(name -> !name.isEmpty())
                .toList();
        return new FabricChoices(
                fabric.library().strip(), Provider.named(fabric.provider()), nics, registration.dmabuf(), root);
    }

    @Override
    public String toString() {
        return "Settings[token hidden]";
    }
}
