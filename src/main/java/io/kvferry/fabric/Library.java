package io.kvferry.fabric;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import com.sun.jna.Native;
import com.sun.jna.Platform;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** The libfabric in this process, which can hold only one. */
public final class Library {
    public record Version(int major, int minor) {
        static Version of(int packed) {
            return new Version(packed >> 16, packed & 0xffff);
        }

        public boolean isBefore(int otherMajor, int otherMinor) {
            return major < otherMajor || (major == otherMajor && minor < otherMinor);
        }

        @Override
        public String toString() {
            return major + "." + minor;
        }
    }

    /** The launcher names the copy that the build installed in this variable. */
    private static final String BUILT_COPY = "KVFERRY_BUILT_LIBFABRIC";

    /** These override the environment, which a sidecar often shares with an engine that wants otherwise. */
    private static final Map<String, String> ENVIRONMENT = Map.of(
            // These install signal handlers, which would take the JVM's own SIGSEGVs for crashes.
            "IPATH_NO_BACKTRACE", "1",
            "HFI_NO_BACKTRACE", "1",
            "FI_EFA_ENABLE_SHM_TRANSFER", "0",
            // The caches patch libc's mapping calls, and keep a closed region registered.
            "FI_MR_CACHE_MONITOR", "disabled",
            "FI_MR_CACHE_MAX_COUNT", "0",
            "FI_MR_CUDA_CACHE_MONITOR_ENABLED", "0",
            "FI_MR_ROCR_CACHE_MONITOR_ENABLED", "0",
            "FI_EFA_MR_CACHE_ENABLE", "0",
            // GDRCopy would try to pin a dmabuf's address, which need not be mapped here.
            "FI_HMEM_CUDA_USE_GDRCOPY", "0");

    private static @Nullable Library loaded;

    private final String name;

    private Library(String name) {
        this.name = name;
    }

    /** AWS's build comes first: a distribution's is often older than the EFA driver, and has no GPU support. */
    public static String usualOne(Path hostRoot) {
        return Stream.concat(
                        Stream.of("lib64", "lib")
                                .map(lib -> hostRoot.resolve("opt/amazon/efa/" + lib + "/libfabric.so.1")),
                        Stream.ofNullable(System.getenv(BUILT_COPY)).map(Path::of))
                .filter(Files::exists)
                .map(Path::toString)
                .findFirst()
                .orElse("libfabric.so.1");
    }

    /**
     * Loads it, unless it is loaded already.
     *
     * @param name a path, or a name for the dynamic linker to find
     * @param dmabuf false also stops libfabric from exporting dmabufs of its own
     */
    public static synchronized Library load(String name, boolean dmabuf) {
        if (loaded == null) {
            bind(name, dmabuf);
            loaded = new Library(name);
        }
        if (!loaded.name.equals(name)) {
            throw new FabricException("cannot load %s: this process already has %s".formatted(name, loaded.name));
        }
        if (loaded.version().isBefore(1, 17)) {
            throw new FabricException(
                    "%s is libfabric %s, and 1.17 or newer is needed".formatted(name, loaded.version()));
        }
        return loaded;
    }

    private static void bind(String name, boolean dmabuf) {
        try (Arena arena = Arena.ofConfined()) {
            Native.register(Libc.class, Platform.C_LIBRARY_NAME);
            Native.register(Shim.class, "kvferry");
            ENVIRONMENT.forEach((variable, value) -> Libc.set(variable, value, Libc.ALWAYS));
            // By default efa copies a message under 1 MiB, as most chunks are, through 8 KiB packets.
            Libc.set("FI_EFA_INTER_MIN_READ_MESSAGE_SIZE", "65537", Libc.UNLESS_SET);
            // With a receive queue for each connection, ofi_rxm crashes on a long message whose sender has since
            // closed.
            Libc.set("FI_OFI_RXM_USE_SRX", "1", Libc.UNLESS_SET);
            Libc.set("FI_OFI_RXM_MSG_RX_SIZE", "256", Libc.UNLESS_SET);
            if (!dmabuf) {
                Libc.set("FI_HMEM_CUDA_USE_DMABUF", "0", Libc.ALWAYS);
                Libc.set("FI_HMEM_ROCR_USE_DMABUF", "0", Libc.ALWAYS);
            }
            // Otherwise glibc keeps a closed endpoint's 16 MiB of buffers, in the arena of each thread that had one.
            Libc.mallopt(Libc.M_MMAP_THRESHOLD, 1 << 20);
            long error = Shim.kvf_load(arena.allocateFrom(name).address());
            if (error != 0) {
                throw new FabricException(
                        "cannot load libfabric: %s. Install it, or give its path as --kvferry.fabric.library."
                                .formatted(Shim.text(error)));
            }
        } catch (UnsatisfiedLinkError e) {
            throw new FabricException("cannot unpack and load the native code in the jar. It needs a build for this "
                    + "processor, and a writable folder that allows execution (-Djna.tmpdir): " + e.getMessage());
        }
    }

    /** The file that the dynamic linker really took. */
    public Path file() {
        Path file = Path.of(Shim.text(Shim.kvf_library_file()));
        try {
            return file.toRealPath();
        } catch (IOException replacedSince) {
            return file;
        }
    }

    public Version version() {
        return Version.of(Shim.kvf_library_version());
    }

    /** The version of the headers that the shim was built with. */
    public Version headerVersion() {
        return Version.of(Shim.kvf_header_version());
    }

    public boolean takesDmabufs() {
        return !Version.of(apiVersion()).isBefore(1, 20);
    }

    /** Those that have started, with or without a device. */
    public List<String> providers() {
        return find(
                new Query("", "", "", 0),
                found -> found.stream()
                        .map(Shim.Info::provider)
                        .distinct()
                        .sorted()
                        .toList());
    }

    /** The entries are valid only inside {@code use}. */
    <T> T find(Query query, Function<List<Shim.Info>, T> use) {
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment first = arena.allocate(JAVA_LONG);
            int result = Shim.kvf_find(
                    apiVersion(),
                    arena.allocateFrom(query.provider()).address(),
                    arena.allocateFrom(query.fabric()).address(),
                    arena.allocateFrom(query.host()).address(),
                    query.caps(),
                    query.threading(),
                    first.address());
            if (result < 0) {
                return use.apply(List.of());
            }
            try {
                return use.apply(describe(first.get(JAVA_LONG, 0), arena.allocate(JAVA_LONG, 7)));
            } finally {
                Shim.kvf_free(first.get(JAVA_LONG, 0));
            }
        }
    }

    private static List<Shim.Info> describe(long first, MemorySegment scratch) {
        List<Shim.Info> entries = new ArrayList<>();
        for (long info = first; info != 0; ) {
            long next = Shim.kvf_describe(info, scratch.address());
            long[] fields = scratch.toArray(JAVA_LONG);
            entries.add(new Shim.Info(
                    info,
                    Shim.text(fields[0]),
                    Shim.text(fields[1]),
                    (int) fields[2],
                    fields[3],
                    Shim.saturated(fields[4]),
                    Shim.saturated(fields[5]),
                    Shim.saturated(fields[6])));
            info = next;
        }
        return entries;
    }

    private static int apiVersion() {
        return Math.min(Shim.kvf_header_version(), Shim.kvf_library_version());
    }

    private static final class Libc {
        static final int M_MMAP_THRESHOLD = -3;
        static final int UNLESS_SET = 0;
        static final int ALWAYS = 1;

        static void set(String name, String value, int overwrite) {
            try (Arena arena = Arena.ofConfined()) {
                setenv(
                        arena.allocateFrom(name).address(),
                        arena.allocateFrom(value).address(),
                        overwrite);
            }
        }

        static native int setenv(long name, long value, int overwrite);

        static native int mallopt(int parameter, int value);
    }
}
