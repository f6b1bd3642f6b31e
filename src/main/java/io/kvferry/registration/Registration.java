package io.kvferry.registration;

import io.kvferry.fabric.Domain;
import java.util.List;
import java.util.Optional;

/**
 * How NICs reach one pool. It lasts as long as the pool's segments.
 *
 * @param strategy absent where no NIC can, so that the pool has only the packed path
 * @param reason why this is less than the best strategy on all of the nearest NICs; empty if it is not
 */
public record Registration(Optional<Strategy> strategy, List<Rail> rails, String reason) {
    /** One NIC, and for each segment the windows that cover it. */
    public record Rail(Domain domain, List<List<Window>> segments) {}

    public List<String> nics() {
        return rails.stream().map(rail -> rail.domain().nic().name()).toList();
    }

    public long regions() {
        return rails.stream()
                .flatMap(rail -> rail.segments().stream())
                .mapToLong(List::size)
                .sum();
    }

    public static Registration none(String reason) {
        return new Registration(Optional.empty(), List.of(), reason);
    }
}
