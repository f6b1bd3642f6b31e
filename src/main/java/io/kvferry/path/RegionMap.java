package io.kvferry.path;

import io.kvferry.fabric.Region;
import io.kvferry.peer.Message.Stretch;
import io.kvferry.pool.Code;
import io.kvferry.pool.Problem;
import io.kvferry.registration.Registration;
import io.kvferry.registration.Window;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.function.ToLongFunction;

/** Finds the region that holds a byte of a group, on one NIC. For a local group, a region's key is its descriptor. */
final class RegionMap {
    private final Stretch[] regions;
    /** Fragments come in runs within one region. */
    private Stretch last;

    RegionMap(List<Stretch> regions) {
        Problem.require(!regions.isEmpty(), "the source has a NIC with no regions");
        this.regions = regions.stream()
                .sorted(Comparator.comparingInt(Stretch::segment).thenComparingLong(Stretch::offsetBytes))
                .toArray(Stretch[]::new);
        last = this.regions[0];
    }

    static RegionMap local(Registration.Rail rail) {
        return new RegionMap(list(rail, Region::address, Region::descriptor));
    }

    static List<Stretch> forPeers(Registration.Rail rail) {
        return list(rail, Region::remoteAddress, Region::key);
    }

    private static List<Stretch> list(
            Registration.Rail rail, ToLongFunction<Region> address, ToLongFunction<Region> key) {
        List<Stretch> regions = new ArrayList<>();
        for (int segment = 0; segment < rail.segments().size(); segment++) {
            for (Window window : rail.segments().get(segment)) {
                regions.add(new Stretch(
                        segment,
                        window.offsetBytes(),
                        window.region().sizeBytes(),
                        address.applyAsLong(window.region()),
                        key.applyAsLong(window.region())));
            }
        }
        return regions;
    }

    Stretch at(int segment, long offsetBytes) {
        if (compare(last, segment, offsetBytes) == 0) {
            return last;
        }
        for (int low = 0, high = regions.length - 1; low <= high; ) {
            int middle = (low + high) >>> 1;
            int order = compare(regions[middle], segment, offsetBytes);
            if (order == 0) {
                last = regions[middle];
                return last;
            }
            low = order < 0 ? middle + 1 : low;
            high = order > 0 ? middle - 1 : high;
        }
        throw new Problem(Code.PEER_REJECTED, "the source's regions do not cover its layout");
    }

    /** Negative for a region before the byte, and 0 for one that holds it. */
    private static int compare(Stretch region, int segment, long offsetBytes) {
        if (region.segment() != segment) {
            return Integer.compare(region.segment(), segment);
        }
        long intoBytes = offsetBytes - region.offsetBytes();
        return intoBytes < 0 ? 1 : intoBytes < region.sizeBytes() ? 0 : -1;
    }
}
