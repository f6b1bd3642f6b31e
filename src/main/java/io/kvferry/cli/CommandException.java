package io.kvferry.cli;

/** Ends a command with one message for its user. */
final class CommandException extends RuntimeException {
    CommandException(String message) {
        super(message);
    }
}
