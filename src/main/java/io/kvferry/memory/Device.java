package io.kvferry.memory;

import java.lang.foreign.MemorySegment;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A place where KV memory lives. {@code toString} gives the name that {@link #named} takes. */
public sealed interface Device permits Host, Gpu {
    Pattern GPU_NAME = Pattern.compile("(cuda|rocm):(\\d{1,3})");

    /** Throws IllegalArgumentException if no device could have this name. */
    static Device named(String name) {
        if (name.equals("host")) {
            return Host.MEMORY;
        }
        Matcher gpu = GPU_NAME.matcher(name);
        if (!gpu.matches()) {
            throw new IllegalArgumentException(
                    "memory is '%s', but must be 'host' or like 'cuda:0' or 'rocm:0'".formatted(name));
        }
        String vendor = gpu.group(1);
        return Gpu.pick(
                vendor.equals("cuda") ? CudaDevice.all() : RocmDevice.all(), vendor, Integer.parseInt(gpu.group(2)));
    }

    /** Returns zeroed memory, with all of its pages in place. */
    Segment allocate(long sizeBytes);

    /** Callers go through {@link Staging}, which keeps one copier for each device. */
    Copier openCopier(MemorySegment staging);
}
