package io.kvferry.memory;

/** Memory could not be had, mapped or copied. The message is meant for the operator. */
public final class MemoryException extends RuntimeException {
    public enum Kind {
        /** The host lacks the driver or the device. */
        UNAVAILABLE,
        EXHAUSTED,
        FAILED
    }

    private final Kind kind;

    MemoryException(Kind kind, String message) {
        super(message);
        this.kind = kind;
    }

    public Kind kind() {
        return kind;
    }
}
