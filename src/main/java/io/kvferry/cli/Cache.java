package io.kvferry.cli;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/** One group of a model's pools, and the whole blocks that a request has in it. */
record Cache(Model model, Paging paging, boolean isWindow, int tokens) {
    static List<Cache> allOf(Model model, Paging paging, int tokens) {
        Cache full = new Cache(model, paging, false, tokens);
        return model.hasWindow ? List.of(full, new Cache(model, paging, true, tokens)) : List.of(full);
    }

    String name() {
        return isWindow ? "window" : "full";
    }

    /** Every other layer of a model with a window has it. */
    List<Integer> layerIds() {
        return IntStream.range(0, model.layers)
                .filter(id -> !model.hasWindow || (id % 2 == 0) == isWindow)
                .boxed()
                .toList();
    }

    int blockTokens() {
        return paging == Paging.SGLANG ? 1 : model.blockTokens;
    }

    int firstToken() {
        return isWindow ? Math.max(0, tokens - Model.WINDOW_TOKENS) / blockTokens() * blockTokens() : 0;
    }

    int requestBlocks() {
        return Math.ceilDiv(tokens - firstToken(), blockTokens());
    }

    /** A quarter more, so that the check also sees blocks that must not change. */
    int poolBlocks() {
        return requestBlocks() + Math.ceilDiv(requestBlocks(), 4);
    }

    /** The length of each axis, in the paging's order, at an end with so many heads. */
    int[] shape(int heads) {
        int layers = layerIds().size();
        return paging.order
                .chars()
                .map(axis -> switch (axis) {
                    case 'L' -> layers;
                    case 'B' -> poolBlocks();
                    case 'K' -> model.parts;
                    case 'H' -> heads;
                    default -> blockTokens();
                })
                .toArray();
    }

    /** The axes from this one on are contiguous at both ends. */
    int firstAxisOfFragment() {
        int afterBlock = paging.order.indexOf('B') + 1;
        return model.prefillHeads == model.heads ? afterBlock : Math.max(afterBlock, paging.order.indexOf('H'));
    }

    int fragmentBytes() {
        return IntStream.of(shape(model.heads))
                .skip(firstAxisOfFragment())
                .reduce(model.cellBytes, Math::multiplyExact);
    }

    long poolBytes(int heads) {
        return IntStream.of(shape(heads)).asLongStream().reduce(model.cellBytes, Math::multiplyExact);
    }

    long fragments() {
        return poolBytes(model.heads) / poolBlocks() * requestBlocks() / fragmentBytes();
    }

    /** An end with fewer heads than prefill has the last of them. */
    Map<String, Object> toJson(int heads) {
        Map<String, Object> layout = Map.of(
                "layers", model.layers,
                "kv_heads", model.prefillHeads,
                "parts", model.parts,
                "dtype", "bf16",
                "cell_bytes", model.cellBytes,
                "block_tokens", blockTokens(),
                "order", paging.order);
        Map<String, Object> shard = Map.of("layer_ids", layerIds(), "first_head", model.prefillHeads - heads);
        Map<String, Object> group = new HashMap<>(Map.of("blocks", poolBlocks(), "layout", layout, "shard", shard));
        if (isWindow) {
            group.put("window_tokens", Model.WINDOW_TOKENS);
        }
        return group;
    }
}
