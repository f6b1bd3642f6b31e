package io.kvferry.api;

class TcpLayoutsTest extends AnyLayouts {
    TcpLayoutsTest() {
        super(TestNode.prefill(), TestNode.decode(), "packed");
    }
}
