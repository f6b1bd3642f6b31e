package io.kvferry.api;

/** The node cannot start, for a reason that its operator can mend. */
public final class StartupException extends RuntimeException {
    StartupException(String message) {
        super(message);
    }
}
