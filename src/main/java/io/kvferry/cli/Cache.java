package io.kvferry.cli;

import java.util.List;
import java.util.Map;

/** The layers of a model that share one pool, and how many tokens a request has in them. */
record Cache(Model model, Paging paging, int layers, int tokens) {
    /** Sliding-window layers keep fewer tokens, so they get a pool of their own. */
    static List<Cache> allOf(Model model, Paging paging, int tokens) {
        Cache full = new Cache(model, paging, model.fullLayers, tokens);
        return model.windowLayers == 0
                ? List.of(full)
                : List.of(full, new Cache(model, paging, model.windowLayers, Math.min(tokens, Model.WINDOW_TOKENS)));
    }

    int blockTokens() {
        return paging == Paging.SGLANG ? 1 : model.blockTokens;
    }

    int requestBlocks() {
        return Math.ceilDiv(tokens, blockTokens());
    }

    /** A quarter more, so that the check also sees blocks that must not change. */
    int poolBlocks() {
        return requestBlocks() + Math.ceilDiv(requestBlocks(), 4);
    }

    /** The pool is this many arrays, each with one fragment of every block. */
    int fragmentsPerBlock() {
        return switch (paging) {
            case VLLM -> layers;
            case SGLANG -> layers * model.parts;
            case CROSS_LAYER -> 1;
        };
    }

    int fragmentBytes() {
        return layers * model.parts / fragmentsPerBlock() * model.heads * model.cellBytes * blockTokens();
    }

    long poolBytes() {
        return (long) fragmentsPerBlock() * poolBlocks() * fragmentBytes();
    }

    Map<String, Object> poolRequest(String memory) {
        Map<String, Object> layout = Map.of(
                "layers", layers,
                "kv_heads", model.heads,
                "parts", model.parts,
                "dtype", "bf16",
                "cell_bytes", model.cellBytes,
                "block_tokens", blockTokens(),
                "order", paging.order);
        return Map.of("memory", memory, "blocks", poolBlocks(), "model", model.toString(), "layout", layout);
    }
}
