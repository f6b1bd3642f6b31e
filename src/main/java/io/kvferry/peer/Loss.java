package io.kvferry.peer;

/** Why a link ended. */
public record Loss(Kind kind, String detail) {
    public enum Kind {
        /** There was never an answer. */
        UNREACHABLE,
        /** Another process answered. */
        RESTARTED,
        /** The tokens or the protocols differ. */
        REJECTED,
        /** A working link closed or fell silent. */
        BROKEN
    }
}
