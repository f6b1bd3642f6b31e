package io.kvferry.layout;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;

/**
 * {@link Fragments} that are evenly spaced in both pools, taken together as the rows of one copy. They are numbered.
 */
public final class Bundles {
    public interface Sink {
        void bundle(
                int sourceSegment,
                long sourceOffsetBytes,
                long sourcePitchBytes,
                int targetSegment,
                long targetOffsetBytes,
                long targetPitchBytes,
                long widthBytes,
                long rows);
    }

    private static final Band.Dimension ONE_ROW = new Band.Dimension(Band.Kind.OTHER, 1, 0, 0);
    private static final long NEAR_BYTES = 64 << 10;

    private final Fragments firstRows;

    /** By sheet. */
    private final List<Band.Dimension> rows = new ArrayList<>();

    /**
     * @param fewCalls where each call has a high price, rows follow the longest dimension. Otherwise they are only those
     *     that lie close together, which a CPU can prefetch.
     */
    public Bundles(Fragments fragments, boolean fewCalls) {
        List<Fragments.Sheet> sheets = new ArrayList<>();
        for (Fragments.Sheet sheet : fragments.sheets()) {
            List<Band.Dimension> repeats = new ArrayList<>(sheet.repeats());
            Optional<Band.Dimension> chosen = fewCalls
                    ? repeats.stream().max(Comparator.comparingInt(Band.Dimension::count))
                    : repeats.stream()
                            .filter(repeat -> repeat.targetStrideBytes() <= NEAR_BYTES)
                            .findFirst();
            chosen.ifPresent(repeats::remove);
            rows.add(chosen.orElse(ONE_ROW));
            sheets.add(new Fragments.Sheet(sheet.band(), sheet.row(), repeats));
        }
        firstRows = new Fragments(sheets, fragments.sizeBytes());
    }

    public long count() {
        return firstRows.count();
    }

    public long sizeBytes() {
        return firstRows.sizeBytes();
    }

    public void walk(long first, long end, Sink sink) {
        for (long next = first; next < end; ) {
            int sheet = firstRows.sheetOf(next);
            Band.Dimension along = rows.get(sheet);
            next = firstRows.walk(
                    next,
                    Math.min(end, firstRows.endOf(sheet)),
                    Long.MAX_VALUE,
                    (fromSegment, from, toSegment, to, widthBytes) -> sink.bundle(
                            fromSegment,
                            from,
                            along.sourceStrideBytes(),
                            toSegment,
                            to,
                            along.targetStrideBytes(),
                            widthBytes,
                            along.count()));
        }
    }
}
