package io.kvferry.layout;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;

/** One rank's cells of one section, placed at random in a byte array, and addressed one at a time. */
public final class Cells {
    /** Strides by axis. Layers count from 0 in the rank. */
    private record Box(
            int offset, int firstLayer, int layers, int firstPart, int parts, Map<Character, Integer> strides) {
        int stride(char axis) {
            return strides.get(axis);
        }
    }

    public final Format format;
    public final Shard shard;
    public final int blocks;
    public final int blockTokens;
    /** Where the next section may start. */
    public final int endBytes;

    private final List<Box> boxes = new ArrayList<>();
    /** Null unless the cells are dense. */
    private final String order;

    /** Dense, or as an engine's tensors might be: by layer or by part, padded, and in any sequence. */
    public Cells(Format format, Shard shard, int blocks, int blockTokens, int startBytes, Random random) {
        this.format = format;
        this.shard = shard;
        this.blocks = blocks;
        this.blockTokens = blockTokens;
        boolean isDense = random.nextBoolean();
        String axes = shuffledAxes(random);
        order = isDense ? axes : null;
        int layers = isDense || random.nextBoolean() ? shard.layers() : 1;
        int parts = isDense || random.nextBoolean() ? format.parts() : 1;
        Map<Character, Integer> counts =
                Map.of('L', layers, 'B', blocks, 'K', parts, 'H', shard.heads(), 'N', cellsPerBlock());
        Map<Character, Integer> strides = new HashMap<>();
        int boxBytes = format.cellBytes();
        for (int i = axes.length() - 1; i >= 0; i--) {
            boxBytes += isDense || random.nextInt(4) > 0 ? 0 : random.nextInt(9);
            strides.put(axes.charAt(i), boxBytes);
            boxBytes *= counts.get(axes.charAt(i));
        }
        List<int[]> corners = new ArrayList<>();
        for (int layer = 0; layer < shard.layers(); layer += layers) {
            for (int part = 0; part < format.parts(); part += parts) {
                corners.add(new int[] {layer, part});
            }
        }
        if (random.nextBoolean()) {
            Collections.shuffle(corners, random);
        }
        for (int[] corner : corners) {
            boxes.add(new Box(startBytes + boxes.size() * boxBytes, corner[0], layers, corner[1], parts, strides));
        }
        endBytes = format.cellBytes()
                + boxes.getLast().offset()
                + counts.entrySet().stream()
                        .mapToInt(axis -> (axis.getValue() - 1) * strides.get(axis.getKey()))
                        .sum();
    }

    private static String shuffledAxes(Random random) {
        List<String> axes = new ArrayList<>(List.of("L", "B", "K", "H", "N"));
        Collections.shuffle(axes, random);
        return String.join("", axes);
    }

    public int cellsPerBlock() {
        return format.pageFormat().isEmpty() ? blockTokens : 1;
    }

    public int offsetOf(int layerId, int part, int head, int block, int cellInBlock) {
        int layer = shard.layerIds().indexOf(layerId);
        for (Box box : boxes) {
            int intoLayers = layer - box.firstLayer();
            int intoParts = part - box.firstPart();
            if (0 <= intoLayers && intoLayers < box.layers() && 0 <= intoParts && intoParts < box.parts()) {
                return box.offset()
                        + intoLayers * box.stride('L')
                        + intoParts * box.stride('K')
                        + (head - shard.firstHead()) * box.stride('H')
                        + block * box.stride('B')
                        + cellInBlock * box.stride('N');
            }
        }
        throw new AssertionError("no box holds layer " + layerId);
    }

    Layout toLayout() {
        List<View> views = boxes.stream()
                .map(box -> new View(
                        0,
                        box.offset(),
                        new Axis(box.firstLayer(), box.layers(), box.stride('L')),
                        new Axis(box.firstPart(), box.parts(), box.stride('K')),
                        new Axis(shard.firstHead(), shard.heads(), box.stride('H')),
                        box.stride('B'),
                        box.stride('N')))
                .toList();
        return new Layout(format, shard, blocks, blockTokens, views);
    }

    /** A section of a pool's body. */
    Map<String, Object> toJson() {
        Map<String, Object> layout = new HashMap<>(Map.of(
                "layers", format.layers(),
                "kv_heads", format.kvHeads(),
                "parts", format.parts(),
                "dtype", format.dtype(),
                "cell_bytes", format.cellBytes(),
                "block_tokens", blockTokens));
        layout.put("page_format", format.pageFormat().isEmpty() ? null : format.pageFormat());
        layout.put("order", order);
        layout.put("views", order == null ? boxes.stream().map(this::toJson).toList() : null);
        return Map.of(
                "layout",
                layout,
                "shard",
                Map.of("layer_ids", shard.layerIds(), "first_head", shard.firstHead(), "heads", shard.heads()));
    }

    private Map<String, Object> toJson(Box box) {
        int firstLayerId = shard.layerIds().get(box.firstLayer());
        return Map.of(
                "offset_bytes", box.offset(),
                "layers", Map.of("first", firstLayerId, "count", box.layers(), "stride_bytes", box.stride('L')),
                "parts", Map.of("first", box.firstPart(), "count", box.parts(), "stride_bytes", box.stride('K')),
                "heads", Map.of("stride_bytes", box.stride('H')),
                "block_stride_bytes", box.stride('B'),
                "token_stride_bytes", box.stride('N'));
    }
}
