package io.kvferry.api;

import io.kvferry.path.PackedPath;
import org.jspecify.annotations.Nullable;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;

/** The {@code kvferry.*} properties, which docs/configuration.md describes. A misspelt one stops the start. */
@ConfigurationProperties(prefix = "kvferry", ignoreUnknownFields = false)
record Settings(
        @DefaultValue("") String token,
        @DefaultValue("") String advertiseAddress,
        @DefaultValue("") String attachSocket,
        @DefaultValue FabricSettings fabric) {

    Settings {
        // A secret that was saved with an editor or with echo ends in a newline.
        token = token.strip();
        advertiseAddress = advertiseAddress.strip();
        if (!token.matches("[ -~]*")) {
            throw new StartupException("kvferry.token must be printable ASCII, since it travels in an HTTP header");
        }
    }

    record FabricSettings(
            @DefaultValue("auto") String provider,
            @DefaultValue("libfabric.so.1") String library,
            @Nullable Integer endpoints) {

        int laneCount() {
            if (endpoints != null && (endpoints < 1 || endpoints > PackedPath.MAX_LANES)) {
                throw new StartupException("kvferry.fabric.endpoints is %s, but must be from 1 to %s"
                        .formatted(endpoints, PackedPath.MAX_LANES));
            }
            return endpoints == null ? PackedPath.defaultLaneCount() : endpoints;
        }
    }

    @Override
    public String toString() {
        return "Settings[token hidden]";
    }
}
