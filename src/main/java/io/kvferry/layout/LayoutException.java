package io.kvferry.layout;

import java.util.function.Supplier;

/** A layout that cannot exist, or two that do not fit each other. */
public final class LayoutException extends RuntimeException {
    LayoutException(String message) {
        super(message);
    }

    /** Starts any complaint of the arithmetic with the place that it is about, unless that is empty. */
    public static <T> T at(String place, Supplier<T> arithmetic) {
        try {
            return arithmetic.get();
        } catch (LayoutException e) {
            throw place.isEmpty() ? e : new LayoutException(place + ": " + e.getMessage());
        }
    }

    static void requireRange(String name, long value, long min, long max) {
        if (value < min || value > max) {
            throw new LayoutException("%s is %s, but must be from %s to %s".formatted(name, value, min, max));
        }
    }
}
