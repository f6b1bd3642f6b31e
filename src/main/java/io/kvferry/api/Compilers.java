package io.kvferry.api;

import com.sun.jna.Native;
import com.sun.jna.Platform;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.util.Objects;

/**
 * The JVM's compiler works through a node's first thousands of requests, and on few cores must not make them wait. The
 * JVM's own flag for that would change the priorities of all its threads.
 */
final class Compilers {
    private static final int PRIO_PROCESS = 0;
    private static final int NICER_BY = 10;

    static {
        Native.register(Platform.C_LIBRARY_NAME);
    }

    private Compilers() {}

    /** Those that start later inherit it. */
    static void giveWay() {
        for (File thread : Objects.requireNonNull(new File("/proc/self/task").listFiles())) {
            try {
                if (Files.readString(thread.toPath().resolve("comm")).matches("C[12] Compiler.*\\n")) {
                    int _ = setpriority(
                            PRIO_PROCESS, Integer.parseInt(thread.getName()), getpriority(PRIO_PROCESS, 0) + NICER_BY);
                }
            } catch (IOException _) {
                // That thread has ended.
            }
        }
    }

    private static native int getpriority(int which, int who);

    private static native int setpriority(int which, int who, int niceness);
}
