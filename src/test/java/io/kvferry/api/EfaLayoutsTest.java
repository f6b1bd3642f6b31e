package io.kvferry.api;

import net.jqwik.api.Tag;
import net.jqwik.api.lifecycle.AfterContainer;
import net.jqwik.api.lifecycle.BeforeContainer;

/** Both paths, on the doubles of efa and of two GPUs. */
@Tag("doubles")
class EfaLayoutsTest extends AnyLayouts {
    private static TestNode prefill;
    private static TestNode decode;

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

    @Override
    TestNode prefill() {
        return prefill;
    }

    @Override
    TestNode decode() {
        return decode;
    }

    @Override
    String pathOfLargeCells() {
        return "direct";
    }
}
