package io.kvferry.api;

import net.jqwik.api.Tag;
import net.jqwik.api.lifecycle.AfterContainer;
import net.jqwik.api.lifecycle.BeforeContainer;

/** Both paths, on the doubles of efa and of two GPUs. */
@Tag("doubles")
class EfaLayoutsTest extends AnyLayouts {
    private static TestNode prefill;
    private static TestNode decode;

    EfaLayoutsTest() {
        super(prefill, decode, "direct");
    }

    @BeforeContainer
    static void start() {
        prefill = TestNode.onEfa().loadingInto("cuda:0");
        decode = TestNode.onEfa().loadingInto("cuda:1");
    }

    @AfterContainer
    static void stop() {
        decode.close();
        prefill.close();
    }
}
