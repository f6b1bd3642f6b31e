package io.kvferry.registration;

import io.kvferry.fabric.Region;

/** A region, and where in its segment it starts. */
public record Window(long offsetBytes, Region region) {
    long endBytes() {
        return offsetBytes + region.sizeBytes();
    }
}
