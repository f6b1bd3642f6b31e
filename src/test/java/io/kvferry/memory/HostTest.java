package io.kvferry.memory;

import static org.assertj.core.api.Assertions.assertThat;

import com.sun.jna.NativeLibrary;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;

class HostTest {
    private static final long POOL_BYTES = 1L << 30;

    @Test
    void otherThreadsCanMapMemoryWhileAPoolIsFaultedIn() throws IOException {
        int fd = call("memfd_create", "pool", 0);
        call("ftruncate", fd, POOL_BYTES);
        long baseBytes = sharedResidentBytes();
        CompletableFuture<Segment> pool = CompletableFuture.supplyAsync(() -> Host.MEMORY.map(fd, 0, POOL_BYTES));

        int mappedMidway = 0;
        while (!pool.isDone()) {
            boolean hasBegun = sharedResidentBytes() - baseBytes > POOL_BYTES / 8;
            Host.MEMORY.allocateFromHeadroom(1).close();
            if (hasBegun && sharedResidentBytes() - baseBytes < POOL_BYTES * 7 / 8) {
                mappedMidway++;
            }
        }

        try (Segment _ = pool.join()) {
            assertThat(mappedMidway).isPositive();
        } finally {
            call("close", fd);
        }
    }

    private static long sharedResidentBytes() throws IOException {
        return Files.readAllLines(Path.of("/proc/self/status")).stream()
                .filter(line -> line.startsWith("RssShmem:"))
                .mapToLong(line -> Long.parseLong(line.replaceAll("\\D", "")) * 1024)
                .sum();
    }

    private static int call(String function, Object... arguments) {
        return NativeLibrary.getInstance("c").getFunction(function).invokeInt(arguments);
    }
}
