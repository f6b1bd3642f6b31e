package io.kvferry.layout;

/** A layout that cannot exist, or two that do not fit each other. */
public final class LayoutException extends RuntimeException {
    LayoutException(String message) {
        super(message);
    }

    static void requireRange(String name, long value, long min, long max) {
        if (value < min || value > max) {
            throw new LayoutException("%s is %s, but must be from %s to %s".formatted(name, value, min, max));
        }
    }
}
