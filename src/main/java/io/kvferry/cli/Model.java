package io.kvferry.cli;

/** One tensor-parallel rank at each end, of a model whose KV cache is in bf16. */
enum Model {
    QWEN3_06B("qwen3-0.6b", 28, 8, 8),
    LLAMA_8B("llama-8b", 32, 8, 8),
    QWEN3_8B_TP2("qwen3-8b-tp2", 36, 4, 4),
    LLAMA_70B_TP4("llama-70b-tp4", 80, 2, 2),
    LLAMA_70B_TP8("llama-70b-tp8", 80, 1, 1),
    LLAMA_70B_TP4_TO_TP8("llama-70b-tp4-to-tp8", 80, 2, 1),
    QWEN3_235B_TP8("qwen3-235b-tp8", 94, 1, 1),
    /** MLA: one latent of 576 values, and no separate V. */
    DEEPSEEK_V3("deepseek-v3", 61, false, 1, 1, 1, 1152, 64),
    GPT_OSS_120B_TP4("gpt-oss-120b-tp4", 36, true, 2, 2, 2, 128, 16);

    static final int WINDOW_TOKENS = 128;

    private final String label;
    final int layers;
    final boolean hasWindow;
    final int prefillHeads;
    final int heads;
    final int parts;
    final int cellBytes;
    final int blockTokens;

    Model(String label, int layers, int prefillHeads, int heads) {
        this(label, layers, false, prefillHeads, heads, 2, 256, 16);
    }

    Model(
            String label,
            int layers,
            boolean hasWindow,
            int prefillHeads,
            int heads,
            int parts,
            int cellBytes,
            int blockTokens) {
        this.label = label;
        this.layers = layers;
        this.hasWindow = hasWindow;
        this.prefillHeads = prefillHeads;
        this.heads = heads;
        this.parts = parts;
        this.cellBytes = cellBytes;
        this.blockTokens = blockTokens;
    }

    @Override
    public String toString() {
        return label;
    }
}
