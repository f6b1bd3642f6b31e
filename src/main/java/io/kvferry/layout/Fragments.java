package io.kvferry.layout;

import java.util.Arrays;
import java.util.List;

/**
 * A slice's cells as stretches that are contiguous in both pools, which is what a NIC can read. They are numbered,
 * and any range of them can be walked without the others, so memory grows with the blocks and not with the fragments.
 */
public final class Fragments {
    public interface Sink {
        void fragment(int sourceSegment, long sourceOffsetBytes, int targetSegment, long targetOffsetBytes, long bytes);
    }

    /** One stretch from each span of some length, with neighbours joined: triples of both offsets and a size. */
    static final class Row {
        final long[] fields;
        final int size;

        Row(long[] fields) {
            this.fields = fields;
            size = fields.length / 3;
        }
    }

    /** A row, repeated along those of a band's dimensions that are not contiguous. */
    record Sheet(Band band, Row row, List<Band.Dimension> repeats) {}

    private final List<Sheet> sheets;
    /** The number of each sheet's first fragment, and then the count of all. */
    private final long[] sheetStarts;

    private final long sizeBytes;

    Fragments(List<Sheet> sheets, long sizeBytes) {
        this.sheets = sheets;
        this.sizeBytes = sizeBytes;
        sheetStarts = new long[sheets.size() + 1];
        for (int i = 0; i < sheets.size(); i++) {
            long count = sheets.get(i).row().size;
            for (Band.Dimension repeat : sheets.get(i).repeats()) {
                count *= repeat.count();
            }
            sheetStarts[i + 1] = sheetStarts[i] + count;
        }
    }

    public long count() {
        return sheetStarts[sheets.size()];
    }

    List<Sheet> sheets() {
        return sheets;
    }

    int sheetOf(long fragment) {
        int found = Arrays.binarySearch(sheetStarts, fragment);
        return found >= 0 ? found : -found - 2;
    }

    long endOf(int sheet) {
        return sheetStarts[sheet + 1];
    }

    public long sizeBytes() {
        return sizeBytes;
    }

    /**
     * Emits fragments from {@code first}, until {@code end} or until {@code enoughBytes}. Returns the next one's
     * number.
     */
    public long walk(long first, long end, long enoughBytes, Sink sink) {
        long next = first;
        long bytes = 0;
        while (next < end && bytes < enoughBytes) {
            int index = sheetOf(next);
            Sheet sheet = sheets.get(index);
            Band band = sheet.band();
            Row row = sheet.row();
            long from = band.sourceOffsetBytes();
            long to = band.targetOffsetBytes();
            long outer = (next - sheetStarts[index]) / row.size;
            for (int i = 0; i < sheet.repeats().size(); i++) {
                Band.Dimension repeat = sheet.repeats().get(i);
                from += outer % repeat.count() * repeat.sourceStrideBytes();
                to += outer % repeat.count() * repeat.targetStrideBytes();
                outer /= repeat.count();
            }
            long[] fields = row.fields;
            int at = 3 * (int) ((next - sheetStarts[index]) % row.size);
            for (; at < fields.length && next < end && bytes < enoughBytes; at += 3, next++) {
                sink.fragment(
                        band.source().segment(),
                        from + fields[at],
                        band.target().segment(),
                        to + fields[at + 1],
                        fields[at + 2]);
                bytes += fields[at + 2];
            }
        }
        return next;
    }
}
