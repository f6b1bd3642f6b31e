package io.kvferry.layout;

/** What moves in one go: these tokens of the layers whose global ids are from {@code firstLayer} up to {@code endLayer}. */
public record Slice(int firstLayer, int endLayer, TokenRange tokens) {
    public Slice {
        LayoutException.requireRange("the first layer", firstLayer, 0, endLayer - 1L);
    }
}
