package io.kvferry.pool;

import io.kvferry.fabric.FabricException;
import io.kvferry.layout.LayoutException;
import io.kvferry.memory.MemoryException;
import java.util.concurrent.CompletionException;
import java.util.function.Supplier;
import org.slf4j.LoggerFactory;

/** A refusal or a failure, with a cause that its caller can act on. It is expected, so it has no stack trace. */
public final class Problem extends RuntimeException {
    private final Code code;
    private final String detail;

    public Problem(Code code, String detail) {
        super(detail, null, false, false);
        this.code = code;
        this.detail = detail;
    }

    /** Anything that no layer meant to throw is a bug, and is logged here. */
    public static Problem of(Throwable thrown) {
        String message = String.valueOf(thrown.getMessage());
        return switch (thrown) {
            case Problem problem -> problem;
            case CompletionException wrapper when wrapper.getCause() instanceof Throwable cause -> of(cause);
            case LayoutException _ -> new Problem(Code.INVALID_LAYOUT, message);
            case FabricException _ -> new Problem(Code.FABRIC_FAILED, message);
            case MemoryException memory -> new Problem(codeOf(memory.kind()), message);
            default -> {
                LoggerFactory.getLogger(Problem.class).error("Unexpected failure", thrown);
                yield new Problem(Code.INTERNAL, "unexpected %s; the node's log has more".formatted(thrown));
            }
        };
    }

    /** Runs layout arithmetic, whose complaints mean different things to different callers. */
    public static <T> T unlessFitting(Code code, Supplier<T> arithmetic) {
        try {
            return arithmetic.get();
        } catch (LayoutException e) {
            throw new Problem(code, String.valueOf(e.getMessage()));
        }
    }

    /** Starts any refusal by the action with the place that it is about, unless that is empty. */
    public static <T> T at(String place, Supplier<T> action) {
        try {
            return action.get();
        } catch (Problem e) {
            throw place.isEmpty() ? e : new Problem(e.code, place + ": " + e.detail);
        }
    }

    public static void require(boolean condition, String rule) {
        if (!condition) {
            throw new Problem(Code.INVALID_REQUEST, rule);
        }
    }

    public static void requireRange(String field, long value, long min, long max) {
        if (value < min || value > max) {
            throw new Problem(
                    Code.INVALID_RANGE, "%s is %s, but must be from %s to %s".formatted(field, value, min, max));
        }
    }

    private static Code codeOf(MemoryException.Kind kind) {
        return switch (kind) {
            case UNAVAILABLE -> Code.MEMORY_UNAVAILABLE;
            case EXHAUSTED -> Code.OUT_OF_MEMORY;
            case FAILED -> Code.MEMORY_FAILED;
        };
    }

    public Code code() {
        return code;
    }

    public String detail() {
        return detail;
    }
}
