package io.kvferry.fabric;

/** libfabric is missing or refused something. The message is meant for the operator. */
public final class FabricException extends RuntimeException {
    private final int errno;

    public FabricException(String message) {
        this(message, 0);
    }

    FabricException(String message, int errno) {
        super(message);
        this.errno = errno;
    }

    /** Positive, or 0 where no call failed. */
    public int errno() {
        return errno;
    }
}
