package io.kvferry.layout;

/** A request's tokens from {@code first} up to, and without, {@code end}. */
public record TokenRange(int first, int end) {
    public TokenRange {
        LayoutException.requireRange("the first token", first, 0, end);
    }

    public int count() {
        return end - first;
    }
}
