package io.kvferry.transfer;

import io.kvferry.layout.BlockTable;
import io.kvferry.layout.Fragmenter;
import io.kvferry.layout.Fragments;
import io.kvferry.layout.Layout;
import io.kvferry.layout.Match;
import io.kvferry.layout.Shard;
import io.kvferry.layout.Slice;
import io.kvferry.layout.TokenRange;
import io.kvferry.path.Crossing;
import io.kvferry.path.Transport;
import io.kvferry.peer.Message.Holding;
import io.kvferry.pool.Code;
import io.kvferry.pool.Problem;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** One source's share of one section of a pull. It follows the offer, and takes each cell once, when it is ready. */
final class Strand {
    /** One to move while the next is asked for. What becomes ready meanwhile waits, and goes as one slice. */
    private static final int HAULS_AT_ONCE = 2;

    final Need need;
    final String section;
    final List<Shard> share;

    private final Leg leg;
    private final Layout layout;
    private final Match match;
    private final Fragmenter fragmenter;
    /** For each of the match's layers, where the cells that have been asked for end. */
    private final int[] askedEnds;

    private final List<Haul> hauls = new ArrayList<>();
    /** The first landed haul of each path. */
    private final Map<String, Haul.Way> waysTaken = new LinkedHashMap<>();

    private long landedBytes;
    private @Nullable BlockTable sourceBlocks;

    Strand(Leg leg, Need need, String section, List<Shard> share, Match match) {
        this.leg = leg;
        this.need = need;
        this.section = section;
        this.share = share;
        this.match = match;
        layout = need.group().layout().section(section);
        fragmenter = new Fragmenter(match);
        askedEnds = new int[match.layerIds().size()];
    }

    /** Plans what has become ready, and moves nothing yet. It refuses a source that has no path here, ready or not. */
    List<Haul> planNext(Transport transport) {
        Crossing crossing = new Crossing(
                transport,
                need.group(),
                need.initiators(),
                leg.tidings().sketchOf(need.name()),
                holding().reach());
        List<Haul> planned = new ArrayList<>();
        for (Slice slice : hauls.size() < HAULS_AT_ONCE ? takeReadySlices() : List.<Slice>of()) {
            Crossing.Want want =
                    new Crossing.Want(match, slice, need.blocks(), maxBytes -> fragmentsOf(slice, maxBytes));
            planned.add(new Haul(leg, this, slice, crossing.choose(want, leg.mappingOf(need))));
        }
        hauls.addAll(planned);
        return planned;
    }

    /** Neighbouring layers that lack the same cells are one slice. */
    private List<Slice> takeReadySlices() {
        List<Slice> slices = new ArrayList<>();
        int firstCell = firstCell();
        int endToken = holding().tokens().end();
        List<Integer> ids = match.layerIds();
        for (int i = 0; i < ids.size(); i++) {
            int first = Math.max(firstCell, askedEnds[i]);
            int end = holding().ready().cellsOf(ids.get(i), endToken, layout);
            if (first < end) {
                TokenRange cells = new TokenRange(first, end);
                boolean joinsLast = !slices.isEmpty()
                        && slices.getLast().endLayer() == ids.get(i - 1) + 1
                        && slices.getLast().tokens().equals(cells);
                slices.add(new Slice(joinsLast ? slices.removeLast().firstLayer() : ids.get(i), ids.get(i) + 1, cells));
                askedEnds[i] = end;
            }
        }
        return slices;
    }

    private Fragments fragmentsOf(Slice slice, long maxBytes) {
        int[] ids = leg.tidings().idsOf(need.name());
        if (sourceBlocks == null || sourceBlocks.size() < ids.length) {
            sourceBlocks = Problem.unlessFitting(
                    Code.PEER_REJECTED,
                    () -> new BlockTable(
                            leg.tidings().layoutOf(need.name()),
                            holding().tokens().first(),
                            ids));
        }
        return fragmenter.of(slice, sourceBlocks, need.blocks(), maxBytes);
    }

    private Holding holding() {
        return leg.tidings().holdingOf(need.name());
    }

    private int firstCell() {
        return need.firstTokenFrom(holding()) / layout.tokensPerCell();
    }

    void onLanded(Haul haul) {
        hauls.remove(haul);
        landedBytes += haul.copiedBytes();
        waysTaken.putIfAbsent(haul.way().path(), haul.way());
    }

    /** Counts the bytes, so that it does not rest on the same reasoning as the slices do. */
    boolean isWhole() {
        return leg.tidings().isComplete() && hauls.isEmpty() && landedBytes == totalBytes();
    }

    /** Of what is offered so far. */
    long totalBytes() {
        int endCell = Math.ceilDiv(holding().tokens().end(), layout.tokensPerCell());
        return match.bytesPerToken() * Math.max(0, endCell - firstCell());
    }

    long copiedBytes() {
        return landedBytes + hauls.stream().mapToLong(Haul::copiedBytes).sum();
    }

    Stream<Haul.Way> ways() {
        return Stream.concat(waysTaken.values().stream(), hauls.stream().map(Haul::way));
    }
}
