package io.kvferry.fabric;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.net.InetAddress;
import java.nio.file.Path;

/** The libfabric that the operator chose. */
public final class Libfabric implements Fabric {
    private static final int OLDEST_VERSION = 1 << 16 | 17;

    private final String provider;
    private final InetAddress host;

    /** @param library a path, or a name for the dynamic linker to find */
    public Libfabric(String library, Provider provider, InetAddress host) {
        this.provider = provider.resolve(Path.of("/sys/class/infiniband"));
        this.host = host;
        Shim.load(library);
        if (Shim.kvf_library_version() < OLDEST_VERSION) {
            throw new FabricException("%s is libfabric %s, and 1.17 or newer is needed".formatted(library, version()));
        }
    }

    @Override
    public String provider() {
        return provider;
    }

    public String version() {
        return dotted(Shim.kvf_library_version());
    }

    /** The version of the headers that the shim was built with. */
    public String headerVersion() {
        return dotted(Shim.kvf_header_version());
    }

    @Override
    public Endpoint openEndpoint() {
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment handle = arena.allocate(JAVA_LONG);
            MemorySegment failedCall = arena.allocate(JAVA_LONG);
            int result = Shim.kvf_open(
                    Math.min(Shim.kvf_header_version(), Shim.kvf_library_version()),
                    arena.allocateFrom(provider).address(),
                    arena.allocateFrom(host.getHostAddress()).address(),
                    handle.address(),
                    failedCall.address());
            if (result < 0) {
                throw new FabricException("libfabric %s cannot open a %s endpoint on %s: %s failed: %s"
                        .formatted(
                                version(),
                                provider,
                                host.getHostAddress(),
                                Shim.text(failedCall.get(JAVA_LONG, 0)),
                                Shim.describe(result)));
            }
            return new ShimEndpoint(handle.get(JAVA_LONG, 0));
        }
    }

    private static String dotted(int version) {
        return (version >> 16) + "." + (version & 0xffff);
    }
}
