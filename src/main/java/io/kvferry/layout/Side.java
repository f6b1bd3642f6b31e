package io.kvferry.layout;

/** One end of a transfer. */
public enum Side {
    SOURCE,
    TARGET;

    <T> T of(T source, T target) {
        return this == SOURCE ? source : target;
    }
}
