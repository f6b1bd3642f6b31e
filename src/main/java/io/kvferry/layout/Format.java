package io.kvferry.layout;

import static io.kvferry.layout.LayoutException.requireRange;

import java.util.ArrayList;
import java.util.List;

/**
 * What both ends of a transfer must agree on. A cell is one token's K or V for one head of one layer.
 *
 * @param dtype only a label: cells are moved as bytes
 */
public record Format(String model, int layers, int kvHeads, int parts, String dtype, int cellBytes) {
    public Format {
        requireLabel("model", model);
        requireLabel("dtype", dtype);
        requireRange("layers", layers, 1, 4096);
        requireRange("kv_heads", kvHeads, 1, 4096);
        requireRange("parts", parts, 1, 16);
        requireRange("cell_bytes", cellBytes, 1, 1 << 30);
    }

    /** The shard of a rank that holds the whole model. */
    public Shard whole() {
        return new Shard(0, layers, 0, kvHeads);
    }

    void requireSameAs(Format source) {
        List<String> differences = new ArrayList<>();
        compare("model", model, source.model, differences);
        compare("layers", layers, source.layers, differences);
        compare("kv_heads", kvHeads, source.kvHeads, differences);
        compare("parts", parts, source.parts, differences);
        compare("dtype", dtype, source.dtype, differences);
        compare("cell_bytes", cellBytes, source.cellBytes, differences);
        if (!differences.isEmpty()) {
            throw new LayoutException(String.join("; ", differences));
        }
    }

    /** Labels are quoted in errors, and so reach logs. */
    private static void requireLabel(String name, String label) {
        requireRange("the length of " + name, label.length(), 1, 256);
        if (label.chars().anyMatch(Character::isISOControl)) {
            throw new LayoutException(name + " has a control character in it");
        }
    }

    private static void compare(String name, Object here, Object source, List<String> differences) {
        if (!here.equals(source)) {
            differences.add("%s is %s here and %s at the source".formatted(name, here, source));
        }
    }
}
