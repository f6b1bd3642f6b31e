package io.kvferry.path;

import io.kvferry.memory.Device;
import io.kvferry.peer.Message.Grant;

/** Moves a plan's bytes between two nodes. Whether they may be trusted is for the state machines to decide. */
public interface Path extends AutoCloseable {
    /** The target's half of a transfer, and what its source needs to start the other. */
    record Reception(Flow flow, Grant grant) {}

    String name();

    int maxChunkBytes();

    /** Does the slow set-up for a device now, so that no request pays for it. Blocks. */
    void prepare(Device device);

    Reception receive(Cargo cargo, Flow.Listener listener);

    Flow send(Cargo cargo, Grant grant, Flow.Listener listener);

    /** Takes back whatever a lost peer may still tie up, without harm to other peers' flows. */
    void fenceLostPeer();

    @Override
    void close();
}
