package io.kvferry.layout;

import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;

/** Decides which source supplies which layers and heads, so that each wanted cell is read exactly once. */
public final class Coverage {
    private Coverage() {}

    /** Returns each source's share, which is empty where earlier sources hold all that it has. */
    public static List<List<Shard>> divide(Layout target, List<Layout> sources) {
        List<Shard> missing = List.of(target.shard());
        List<List<Shard>> shares = new ArrayList<>();
        for (Layout source : sources) {
            target.format().requireSameAs(source.format());
            List<Shard> share = new ArrayList<>();
            List<Shard> stillMissing = new ArrayList<>();
            for (Shard wanted : missing) {
                wanted.intersect(source.shard())
                        .ifPresentOrElse(
                                held -> {
                                    share.add(held);
                                    stillMissing.addAll(wanted.around(held));
                                },
                                () -> stillMissing.add(wanted));
            }
            shares.add(share);
            missing = stillMissing;
        }
        if (!missing.isEmpty()) {
            throw new LayoutException(
                    "no source holds " + missing.stream().map(Shard::toString).collect(Collectors.joining("; or ")));
        }
        return shares;
    }
}
