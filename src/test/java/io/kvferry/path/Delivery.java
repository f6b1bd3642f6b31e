package io.kvferry.path;

import io.kvferry.layout.Format;
import io.kvferry.layout.Layout;
import io.kvferry.memory.Host;
import io.kvferry.memory.Segment;
import io.kvferry.registration.Registration;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;

/** Some chunks of noise, from one packed path to another. */
final class Delivery extends RecordingListener {
    private static final Format FORMAT = new Format("m", 1, 1, 1, "x", 1 << 20, "");

    private final PackedPath sender;
    private final Layout layout;
    private final Segment from;
    private final Segment to;
    private final List<Flow> flows = new ArrayList<>();

    Delivery(PackedPath sender, PackedPath target, int chunks) {
        this.sender = sender;
        layout = Layout.dense(FORMAT, FORMAT.whole(), chunks, 1, "LBHNK");
        from = Host.MEMORY.allocate(layout.sizeBytes());
        to = Host.MEMORY.allocate(layout.sizeBytes());
        byte[] noise = new byte[(int) layout.sizeBytes()];
        new Random(from.bytes().address()).nextBytes(noise);
        from.bytes().asByteBuffer().put(noise);
        flows.add(target.receive(cargoIn(to), this));
    }

    private Cargo cargoIn(Segment memory) {
        return TestPools.allOf(TestPools.of(layout, memory, _ -> Registration.none("")));
    }

    void send() {
        flows.add(sender.send(cargoIn(from), granted, this));
    }

    /** Waits for its end. */
    void check() {
        outcome.join();
        flows.forEach(flow -> flow.stop().join());
        if (from.bytes().mismatch(to.bytes()) >= 0) {
            throw new AssertionError("wrong bytes");
        }
    }
}
