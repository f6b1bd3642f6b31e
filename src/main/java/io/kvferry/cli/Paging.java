package io.kvferry.cli;

/** How an engine pages its KV cache. */
enum Paging {
    VLLM("vllm", "LBHNK"),
    TOKEN_MAJOR("token-major", "LBNHK"),
    /** With pages of one token. */
    SGLANG("sglang", "LKBNH"),
    CROSS_LAYER("cross-layer", "BLHNK");

    private final String label;
    final String order;

    Paging(String label, String order) {
        this.label = label;
        this.order = order;
    }

    @Override
    public String toString() {
        return label;
    }
}
