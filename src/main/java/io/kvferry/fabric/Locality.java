package io.kvferry.fabric;

import com.sun.jna.Native;
import com.sun.jna.Platform;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.BitSet;
import java.util.List;
import java.util.function.Supplier;

/**
 * Where a device sits in its host.
 *
 * @param pciPath its root complex, the bridges below that, and itself; empty for a software device
 * @param numaNode -1 if unknown
 * @param cpus the nearest ones, as the kernel lists them: {@code 0-47,96-143}
 */
public record Locality(List<String> pciPath, int numaNode, String cpus) {
    static final Locality UNKNOWN = new Locality(List.of(), -1, "");
    private static final int CPU_SET_WORDS = 128;

    /** Higher is nearer: under more of the same bridges, or failing that on the same NUMA node. */
    int closenessTo(Locality other) {
        int shared = 0;
        while (shared < Math.min(pciPath.size(), other.pciPath.size())
                && pciPath.get(shared).equals(other.pciPath.get(shared))) {
            shared++;
        }
        return 2 * shared + (numaNode >= 0 && numaNode == other.numaNode ? 1 : 0);
    }

    /**
     * Runs {@code work} on the nearest CPUs that this process may use, if there are any. Threads that it starts stay
     * there, and so does memory that it touches first.
     */
    public <T> T near(Supplier<T> work) {
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment before = arena.allocate(ValueLayout.JAVA_LONG, CPU_SET_WORDS);
            Libc.sched_getaffinity(0, before.byteSize(), before.address());
            BitSet wanted = cpuSet();
            wanted.and(BitSet.valueOf(before.toArray(ValueLayout.JAVA_LONG)));
            if (wanted.isEmpty()) {
                return work.get();
            }
            MemorySegment during = arena.allocateFrom(ValueLayout.JAVA_LONG, wanted.toLongArray());
            Libc.sched_setaffinity(0, during.byteSize(), during.address());
            try {
                return work.get();
            } finally {
                Libc.sched_setaffinity(0, before.byteSize(), before.address());
            }
        }
    }

    private BitSet cpuSet() {
        BitSet set = new BitSet();
        for (String range : cpus.isEmpty() ? new String[0] : cpus.split(",", -1)) {
            String[] ends = range.split("-", -1);
            set.set(Integer.parseInt(ends[0]), Integer.parseInt(ends[ends.length - 1]) + 1);
        }
        return set;
    }

    private static final class Libc {
        static {
            Native.register(Platform.C_LIBRARY_NAME);
        }

        static native int sched_getaffinity(int thread, long sizeBytes, long set);

        static native int sched_setaffinity(int thread, long sizeBytes, long set);
    }
}
