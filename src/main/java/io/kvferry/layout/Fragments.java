package io.kvferry.layout;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/**
 * One source's cells as stretches that are contiguous in both pools, which is what a NIC can read. They are numbered,
 * and any range of them can be walked without the others, so memory grows with the blocks and not with the fragments.
 */
public final class Fragments {
    public interface Sink {
        void fragment(int sourceSegment, long sourceOffsetBytes, int targetSegment, long targetOffsetBytes, long bytes);
    }

    /** One end's layout, and its blocks. */
    public record End(Layout layout, BlockTable blocks) {}

    /** All that decides where a band's innermost stretches lie. Layers that are allocated apart have the same. */
    private record Shape(List<Long> strides, int tokens, long widthBytes) {}

    /** One stretch from each span of some length, with neighbours joined: triples of both offsets and a size. */
    private static final class Row {
        final long[] fields;
        final int size;

        Row(long[] fields) {
            this.fields = fields;
            size = fields.length / 3;
        }
    }

    /** A row, repeated along those of a band's dimensions that are not contiguous. */
    private record Sheet(Band band, Row row, List<Band.Dimension> repeats) {}

    private final List<Sheet> sheets = new ArrayList<>();
    /** The number of each sheet's first fragment, and then the count of all. */
    private final long[] sheetStarts;

    private final long sizeBytes;

    public Fragments(End source, End target, List<Shard> share, TokenRange tokens, long maxFragmentBytes) {
        List<Band> bands = Overlap.bands(source.layout(), target.layout(), share);
        sizeBytes = Overlap.bytesPerToken(bands) * tokens.count();
        int[] spanStarts = Overlap.spanStarts(tokens, source.layout(), target.layout(), Integer.MAX_VALUE);
        int[] spanLengths = IntStream.range(1, spanStarts.length)
                .map(span -> spanStarts[span] - spanStarts[span - 1])
                .distinct()
                .toArray();
        Map<Shape, Row> rows = new HashMap<>();
        for (Band band : bands) {
            for (int length : spanLengths) {
                List<Band.Dimension> repeats = new ArrayList<>();
                Shape shape = new Shape(stridesOf(band), length, fold(band, length, repeats));
                Row row = rows.computeIfAbsent(
                        shape, _ -> rowOf(band, shape, spanStarts, source, target, maxFragmentBytes));
                sheets.add(new Sheet(band, row, repeats));
            }
        }
        sheetStarts = new long[sheets.size() + 1];
        for (int i = 0; i < sheets.size(); i++) {
            long count = sheets.get(i).row().size;
            for (Band.Dimension repeat : sheets.get(i).repeats()) {
                count *= repeat.count();
            }
            sheetStarts[i + 1] = sheetStarts[i] + count;
        }
    }

    private static List<Long> stridesOf(Band band) {
        return List.of(
                band.source().blockStrideBytes(),
                band.source().tokenStrideBytes(),
                band.target().blockStrideBytes(),
                band.target().tokenStrideBytes());
    }

    /** Returns how many bytes of a span are contiguous at both ends, and lists the other dimensions, inner first. */
    private static long fold(Band band, int tokens, List<Band.Dimension> repeats) {
        long widthBytes = 1;
        for (Band.Dimension dimension : band.dimensions().reversed()) {
            int count = dimension.countFor(tokens);
            if (dimension.sourceStrideBytes() == widthBytes && dimension.targetStrideBytes() == widthBytes) {
                widthBytes *= count;
            } else if (count > 1) {
                repeats.add(
                        new Band.Dimension(false, count, dimension.sourceStrideBytes(), dimension.targetStrideBytes()));
            }
        }
        return widthBytes;
    }

    private static Row rowOf(Band band, Shape shape, int[] spanStarts, End source, End target, long maxBytes) {
        LongStream.Builder fields = LongStream.builder();
        long from = 0;
        long to = 0;
        long bytes = 0;
        for (int span = 0; span + 1 < spanStarts.length; span++) {
            if (spanStarts[span + 1] - spanStarts[span] == shape.tokens()) {
                long nextFrom = source.blocks().offsetBytesOf(spanStarts[span], band.source());
                long nextTo = target.blocks().offsetBytesOf(spanStarts[span], band.target());
                if (nextFrom != from + bytes || nextTo != to + bytes) {
                    cut(from, to, bytes, maxBytes, fields);
                    from = nextFrom;
                    to = nextTo;
                    bytes = 0;
                }
                bytes += shape.widthBytes();
            }
        }
        cut(from, to, bytes, maxBytes, fields);
        return new Row(fields.build().toArray());
    }

    private static void cut(long from, long to, long bytes, long maxBytes, LongStream.Builder fields) {
        for (long done = 0; done < bytes; done += maxBytes) {
            fields.add(from + done).add(to + done).add(Math.min(maxBytes, bytes - done));
        }
    }

    public long count() {
        return sheetStarts[sheets.size()];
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
            int found = Arrays.binarySearch(sheetStarts, next);
            int index = found >= 0 ? found : -found - 2;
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
