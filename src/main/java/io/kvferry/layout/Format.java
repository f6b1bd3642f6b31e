package io.kvferry.layout;

import static io.kvferry.layout.LayoutException.requireRange;

/**
 * What both ends of a transfer must agree on. A cell is one token's K or V for one head of one layer.
 *
 * @param layers of the whole model
 * @param dtype only a label: cells are moved as bytes
 * @param pageFormat unless empty, a cell holds all of a block's tokens, in an arrangement that has this name
 */
public record Format(String model, int layers, int kvHeads, int parts, String dtype, int cellBytes, String pageFormat) {
    public static final int MAX_LAYERS = 4096;

    public Format {
        requireLabel("model", model, 1);
        requireLabel("dtype", dtype, 1);
        requireLabel("page_format", pageFormat, 0);
        requireRange("layers", layers, 1, MAX_LAYERS);
        requireRange("kv_heads", kvHeads, 1, 4096);
        requireRange("parts", parts, 1, 16);
        requireRange("cell_bytes", cellBytes, 1, 1 << 30);
    }

    /** The shard of a rank that holds the whole model. */
    public Shard whole() {
        return Shard.of(0, layers, 0, kvHeads);
    }

    boolean hasOpaquePages() {
        return !pageFormat.isEmpty();
    }

    void compareWith(Format source, Differences differences) {
        differences.compare("model", model, source.model);
        differences.compare("layers", layers, source.layers);
        differences.compare("kv_heads", kvHeads, source.kvHeads);
        differences.compare("parts", parts, source.parts);
        differences.compare("dtype", dtype, source.dtype);
        differences.compare("cell_bytes", cellBytes, source.cellBytes);
        differences.compare("page_format", "'" + pageFormat + "'", "'" + source.pageFormat + "'");
    }

    /** Labels are quoted in errors, and so reach logs. */
    private static void requireLabel(String name, String label, int minLength) {
        requireRange("the length of " + name, label.length(), minLength, 256);
        if (label.chars().anyMatch(Character::isISOControl)) {
            throw new LayoutException(name + " has a control character in it");
        }
    }
}
