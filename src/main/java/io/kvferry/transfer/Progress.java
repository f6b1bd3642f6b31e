package io.kvferry.transfer;

import io.kvferry.layout.TokenRange;
import io.kvferry.transfer.PullStatus.PulledGroup;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Some strands, summed up for a pull's status. */
record Progress(List<Strand> strands) {
    long bytes() {
        return strands.stream().mapToLong(Strand::copiedBytes).sum();
    }

    long totalBytes() {
        return strands.stream().mapToLong(Strand::totalBytes).sum();
    }

    /** Null until something has started. */
    @Nullable
    String path() {
        return strands.stream()
                .flatMap(Strand::ways)
                .map(Haul.Way::path)
                .distinct()
                .reduce((_, _) -> "mixed")
                .orElse(null);
    }

    @Nullable
    String pathReason() {
        return strands.stream()
                .flatMap(Strand::ways)
                .map(Haul.Way::reason)
                .filter(reason -> !reason.isEmpty())
                .findFirst()
                .orElse(null);
    }

    PulledGroup of(Need need, TokenRange tokens) {
        Progress own = new Progress(strands.stream()
                .filter(strand -> strand.need.name().equals(need.name()))
                .toList());
        boolean isState = need.group().layout().state();
        return new PulledGroup(
                own.path(),
                isState ? null : tokens.first(),
                isState ? null : tokens.end(),
                own.bytes(),
                own.totalBytes());
    }
}
