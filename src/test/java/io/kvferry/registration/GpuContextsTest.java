package io.kvferry.registration;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.sun.jna.NativeLibrary;
import com.sun.jna.Pointer;
import com.sun.jna.ptr.IntByReference;
import com.sun.jna.ptr.LongByReference;
import io.kvferry.memory.ChunkedRange;
import io.kvferry.memory.CudaDevice;
import io.kvferry.memory.Device;
import io.kvferry.memory.Gpu;
import io.kvferry.memory.Host;
import io.kvferry.memory.Segment;
import io.kvferry.memory.Staging;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The real driver calls, on doubles that were built against the vendors' headers. Each has two GPUs. */
@Tag("doubles")
class GpuContextsTest {
    private static final long CHUNK_BYTES = 2 << 20;

    private final GpuContexts contexts = new GpuContexts();
    private final CudaDevice first = (CudaDevice) Device.named("cuda:0");
    private final CudaDevice second = (CudaDevice) Device.named("cuda:1");

    private static int call(String library, String function, Object... arguments) {
        return NativeLibrary.getInstance(library).getFunction(function).invokeInt(arguments);
    }

    private static long currentContext() {
        LongByReference context = new LongByReference();
        call("libcuda.so.1", "cuCtxGetCurrent", context);
        return context.getValue();
    }

    private static long contextOf(Gpu gpu) {
        try (Gpu.Scope _ = gpu.enter()) {
            return currentContext();
        }
    }

    private static void makeCurrent(long context) {
        call("libcuda.so.1", "cuCtxSetCurrent", context);
    }

    private static Segment vmmOn(CudaDevice gpu) {
        ChunkedRange range = gpu.reserve(4 * CHUNK_BYTES);
        for (int chunk = 0; chunk < 2; chunk++) {
            int fd = call("c", "memfd_create", "chunk", 0);
            call("c", "ftruncate", fd, CHUNK_BYTES);
            range.append(fd, CHUNK_BYTES);
            call("c", "close", fd);
        }
        return range.segment();
    }

    private static Segment claimedFor(Device device, long address) {
        return new Segment(device, Segment.Kind.PLAIN, address, 4096, () -> {});
    }

    @Test
    void aNullContextIsRetriedUnderThePrimaryContextOfTheMemorysGpu() {
        try (Segment vmm = vmmOn(second)) {
            makeCurrent(0);

            assertThat(contexts.inContextOf(vmm, GpuContextsTest::currentContext))
                    .isEqualTo(contextOf(second));
            assertThat(contexts.retries()).isOne();
            assertThat(currentContext()).isZero();
            assertThat(contexts.inContextOf(vmm, vmm::dmabufs))
                    .extracting("sizeBytes")
                    .containsExactly(2 * CHUNK_BYTES);
        }
    }

    @Test
    void aValidContextIsUsedAsItIs() {
        try (Segment ordinary = second.allocate(1)) {
            makeCurrent(0);

            assertThat(contexts.inContextOf(ordinary, GpuContextsTest::currentContext))
                    .isEqualTo(contextOf(second));
            assertThat(contexts.retries()).isZero();
        }
    }

    @Test
    void repeatedRetriesRetainTheContextOnlyOnce() {
        try (Segment vmm = vmmOn(second)) {
            for (int i = 0; i < 100; i++) {
                contexts.inContextOf(vmm, vmm::dmabufs);
            }

            assertThat(contexts.retries()).isEqualTo(100);
            assertThat(call("libcuda.so.1", "cuda_double_retains", 1)).isOne();
        }
    }

    @Test
    void aConflictingContextIsRestoredEvenIfTheWorkFails() {
        for (Segment segment : List.of(vmmOn(second), second.allocate(1))) {
            try (segment) {
                makeCurrent(contextOf(first));
                assertThat(contexts.inContextOf(segment, segment::dmabufs)).hasSize(1);
                assertThatThrownBy(() -> contexts.inContextOf(segment, () -> Integer.parseInt("x")))
                        .isInstanceOf(NumberFormatException.class);

                assertThat(currentContext()).isEqualTo(contextOf(first));
            }
        }
    }

    @Test
    void aFailedQueryIsNotRetried() {
        Pointer failing =
                NativeLibrary.getInstance("libcuda.so.1").getGlobalVariableAddress("cuda_double_fails_queries");
        try (Segment vmm = vmmOn(first)) {
            failing.setInt(0, 1);

            assertRefused(vmm, "cuPointerGetAttributes failed with CUDA_ERROR_UNKNOWN");
        } finally {
            failing.setInt(0, 0);
        }
    }

    @Test
    void vmmMemoryOfAnotherGpuIsRefusedAndNotRetried() {
        try (Segment vmm = vmmOn(second)) {
            assertRefused(claimedFor(first, vmm.bytes().address()), "should be VRAM of cuda:0, but is on GPU 1");
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"cuda", "rocm"})
    void onlyAGpusOwnVramIsExported(String vendor) {
        Gpu gpu = (Gpu) Device.named(vendor + ":0");
        LongByReference managed = new LongByReference();
        try (Gpu.Scope _ = gpu.enter();
                Segment elsewhere = Device.named(vendor + ":1").allocate(1);
                Segment plain = Host.MEMORY.allocate(4096);
                Staging pinned = new Staging(4096)) {
            pinned.copierFor(gpu);
            boolean isCuda = gpu instanceof CudaDevice;
            call(
                    isCuda ? "libcuda.so.1" : "libamdhip64.so",
                    isCuda ? "cuMemAllocManaged" : "hipMallocManaged",
                    managed,
                    4096L,
                    1);

            assertRefused(claimedFor(gpu, elsewhere.bytes().address()), "is on GPU 1");
            assertRefused(claimedFor(gpu, plain.bytes().address()), "is host memory");
            assertRefused(claimedFor(gpu, pinned.bytes().address()), "is host memory");
            assertRefused(claimedFor(gpu, managed.getValue()), "is managed memory");
        }
    }

    @Test
    void rocmSelectsTheDeviceAndRestoresItAndKeepsTheExportsOffset() {
        try (Segment vram = Device.named("rocm:1").allocate(1)) {
            assertThat(contexts.inContextOf(vram, GpuContextsTest::selectedRocmDevice))
                    .isOne();
            assertThat(contexts.inContextOf(vram, vram::dmabufs))
                    .extracting("offsetBytes")
                    .containsExactly(3L << 16);
            assertThat(selectedRocmDevice()).isZero();
        }
    }

    private static int selectedRocmDevice() {
        IntByReference device = new IntByReference();
        call("libamdhip64.so", "hipGetDevice", device);
        return device.getValue();
    }

    private void assertRefused(Segment segment, String cause) {
        assertThatThrownBy(() -> contexts.inContextOf(segment, segment::dmabufs))
                .hasMessageContaining(cause);
        assertThat(contexts.retries()).isZero();
    }
}
