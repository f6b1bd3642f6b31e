package io.kvferry.api;

import net.jqwik.api.Tag;
import net.jqwik.api.lifecycle.AfterContainer;
import net.jqwik.api.lifecycle.BeforeContainer;

/** The CUDA copier. This needs an NVIDIA GPU, and fails without one. */
@Tag("gpu")
class CudaLayoutsTest extends AnyLayouts {
    private static TestNode prefill;
    private static TestNode decode;

    CudaLayoutsTest() {
        super(prefill, decode, "packed");
    }

    @BeforeContainer
    static void start() {
        prefill = new TestNode().loadingInto("cuda:0");
        decode = new TestNode().loadingInto("cuda:0");
    }

    @AfterContainer
    static void stop() {
        decode.close();
        prefill.close();
    }
}
