package io.kvferry.layout;

import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Whose memory a group's blocks are. A hybrid allocator lays all groups over the same pages and gives each page to one
 * of them at a time, so to hold a block of one group is to hold those of the others that lie in it.
 *
 * @param landlord of the groups that share memory with this one, the one with the smallest blocks
 * @param landlordBlocks how many of those each of this group's blocks takes
 */
public record Tenancy(String landlord, int landlordBlocks) {
    private record Placed(Layout layout, View view, Footprint footprint) {
        Footprint blocks(int first, int end) {
            return Footprint.of(layout, view, first, end);
        }
    }

    /** Refuses groups that overlap in any other way than block for block. */
    public static Map<String, Tenancy> of(PoolLayout pool) {
        List<String> names = List.copyOf(pool.groups().keySet());
        List<GroupLayout> groups = List.copyOf(pool.groups().values());
        List<List<Placed>> views = groups.stream().map(Tenancy::viewsOf).toList();
        int[] landlords = new int[names.size()];
        for (int i = 0; i < landlords.length; i++) {
            landlords[i] = i;
            for (int j = 0; j < i; j++) {
                List<Placed> these = views.get(i);
                List<Placed> those = views.get(j);
                if (LayoutException.at(pair(names.get(j), names.get(i)), () -> share(these, those))) {
                    boolean isFiner = groups.get(landlords[i]).blocks()
                            > groups.get(landlords[j]).blocks();
                    replace(landlords, landlords[isFiner ? j : i], landlords[isFiner ? i : j]);
                }
            }
        }
        Map<String, Tenancy> tenancies = new HashMap<>();
        for (int i = 0; i < landlords.length; i++) {
            int own = groups.get(i).blocks();
            int finest = groups.get(landlords[i]).blocks();
            String landlord = names.get(landlords[i]);
            tenancies.put(
                    names.get(i),
                    new Tenancy(landlord, LayoutException.at(pair(landlord, names.get(i)), () -> ratio(finest, own))));
        }
        return tenancies;
    }

    private static String pair(String one, String other) {
        return "groups %s and %s share memory".formatted(one, other);
    }

    private static List<Placed> viewsOf(GroupLayout group) {
        return group.sections().values().stream()
                .flatMap(layout ->
                        layout.views().stream().map(view -> new Placed(layout, view, Footprint.of(layout, view))))
                .toList();
    }

    private static boolean share(List<Placed> these, List<Placed> those) {
        boolean overlap = false;
        for (Placed one : these) {
            for (Placed other : those) {
                if (one.footprint().overlaps(other.footprint())) {
                    boolean isCoarser = one.layout().blocks() <= other.layout().blocks();
                    requireBlockForBlock(isCoarser ? one : other, isCoarser ? other : one);
                    overlap = true;
                }
            }
        }
        return overlap;
    }

    /** With strides in the blocks' ratio, what holds for the first block holds for all. */
    private static void requireBlockForBlock(Placed coarse, Placed fine) {
        int blocks = coarse.layout().blocks();
        int ratio = ratio(fine.layout().blocks(), blocks);
        if (blocks > 1
                && (coarse.view().blockStrideBytes() != ratio * fine.view().blockStrideBytes()
                        || coarse.blocks(0, 1).overlaps(fine.blocks(ratio, ratio * blocks))
                        || coarse.blocks(1, blocks).overlaps(fine.blocks(0, ratio)))) {
            throw new LayoutException(
                    "their blocks do not line up: %s of %s bytes should span the same pages as %s of %s"
                            .formatted(
                                    blocks,
                                    coarse.view().blockStrideBytes(),
                                    ratio * blocks,
                                    fine.view().blockStrideBytes()));
        }
    }

    private static int ratio(int fineBlocks, int coarseBlocks) {
        if (fineBlocks % coarseBlocks != 0) {
            throw new LayoutException("%s blocks do not divide evenly among %s".formatted(fineBlocks, coarseBlocks));
        }
        return fineBlocks / coarseBlocks;
    }

    private static void replace(int[] values, int old, int fresh) {
        for (int i = 0; i < values.length; i++) {
            values[i] = values[i] == old ? fresh : values[i];
        }
    }
}
