package io.kvferry.api;

class TcpLayoutsTest extends AnyLayouts {
    @Override
    TestNode prefill() {
        return TestNode.prefill();
    }

    @Override
    TestNode decode() {
        return TestNode.decode();
    }

    @Override
    String pathOfLargeCells() {
        return "packed";
    }
}
