package io.kvferry.registration;

import io.kvferry.fabric.FabricException;
import io.kvferry.memory.Copier;
import io.kvferry.memory.Copier.Direction;
import io.kvferry.memory.Device;
import io.kvferry.memory.Segment;
import io.kvferry.memory.Staging;
import java.lang.foreign.MemorySegment;
import java.util.concurrent.ThreadLocalRandom;

/** Memory for a self-test: two halves, the first of which a transfer should copy to the second. */
public final class Scratch implements AutoCloseable {
    /** Long enough for several pages, and for the protocols that long messages take. */
    static final int HALF_BYTES = 96 << 10;

    private final Segment segment;
    private final Staging staging = new Staging(2 * HALF_BYTES);

    public Scratch(Device device) {
        try {
            segment = device.allocate(2 * HALF_BYTES);
        } catch (RuntimeException e) {
            staging.close();
            throw e;
        }
    }

    Segment segment() {
        return segment;
    }

    /** Fails unless {@code transfer} copies fresh noise from the first half to the second, and changes nothing else. */
    void prove(Runnable transfer) {
        MemorySegment noise = fill();
        transfer.run();
        noise.asSlice(HALF_BYTES).copyFrom(noise.asSlice(0, HALF_BYTES));
        requireHolding(noise, "a transfer to itself reported success, but its bytes went astray");
    }

    /** Fails unless what is copied to the device comes back the same. */
    public void proveCopies() {
        requireHolding(fill(), "bytes that were copied to %s came back changed".formatted(segment.device()));
    }

    /** Fails unless the GPU gives a dmabuf for it. */
    public void proveExport() {
        new GpuContexts().inContextOf(segment, segment::dmabufs);
    }

    private MemorySegment fill() {
        byte[] noise = new byte[2 * HALF_BYTES];
        ThreadLocalRandom.current().nextBytes(noise);
        staging.bytes().copyFrom(MemorySegment.ofArray(noise));
        copy(Direction.SCATTER);
        staging.bytes().fill((byte) 0);
        return MemorySegment.ofArray(noise);
    }

    private void requireHolding(MemorySegment expected, String complaint) {
        copy(Direction.GATHER);
        if (staging.bytes().mismatch(expected) >= 0) {
            throw new FabricException(complaint);
        }
    }

    private void copy(Direction direction) {
        Copier copier = staging.copierFor(segment.device());
        copier.complete(() -> copier.copy(direction, segment, 0, 0, 0, 0, 2 * HALF_BYTES, 1));
    }

    @Override
    public void close() {
        try (segment) {
            staging.close();
        }
    }
}
