package io.kvferry.api;

import io.kvferry.layout.LayoutException;
import io.kvferry.pool.Code;
import io.kvferry.pool.Problem;
import java.util.Collection;
import java.util.Objects;
import java.util.TreeSet;
import java.util.regex.Pattern;
import tools.jackson.core.JacksonException;
import tools.jackson.core.TokenStreamLocation;
import tools.jackson.core.exc.InputCoercionException;
import tools.jackson.core.exc.StreamConstraintsException;
import tools.jackson.databind.exc.InvalidNullException;
import tools.jackson.databind.exc.InvalidTypeIdException;
import tools.jackson.databind.exc.MismatchedInputException;
import tools.jackson.databind.exc.UnrecognizedPropertyException;

/** Says what is wrong with a JSON body in its own terms, and not in Java's. */
final class JsonProblems {
    /** How Jackson goes on, after the reason, to speak of its own settings. */
    private static final Pattern JAVA_ADVICE =
            Pattern.compile("(: enable `| \\((start marker|consider|not recognized|for \\w+ start)).*");

    private static final Pattern JAVA_SETTING = Pattern.compile(", from `[^`]*`");

    private JsonProblems() {}

    /** For a message that failed while it was being read, or carried out. */
    static Problem ofMessage(RuntimeException e) {
        return e instanceof JacksonException badJson ? of(badJson) : Problem.of(e);
    }

    static Problem of(JacksonException e) {
        if (e.getCause() instanceof LayoutException cause) {
            return Problem.of(cause);
        }
        String field = fieldOf(e);
        String message = Objects.toString(e.getOriginalMessage(), "");
        return switch (e) {
            case UnrecognizedPropertyException unknown ->
                invalid("%s is not a known field; those are %s"
                        .formatted(field, new TreeSet<>(unknown.getKnownPropertyIds())));
            case StreamConstraintsException _ ->
                new Problem(
                        Code.INVALID_JSON,
                        "the JSON is over a limit: "
                                + JAVA_SETTING.matcher(message).replaceAll(""));
            case InvalidTypeIdException _ -> invalid("type is missing, or is not one that this release knows");
            case InputCoercionException _ -> invalid(field + " is too large");
            case InvalidNullException _ -> invalid(field + " must not be null");
            case MismatchedInputException _
            when message.startsWith("Missing required") -> invalid(field + " is required");
            case MismatchedInputException _
            when message.startsWith("Trailing token") -> malformed(e, "there is more after the first value");
            case MismatchedInputException mismatch
            when mismatch.getTargetType() != null ->
                invalid(field + " must be " + kindOf(mismatch.getTargetType(), field));
            default -> malformed(e, JAVA_ADVICE.matcher(message).replaceAll(""));
        };
    }

    private static Problem invalid(String detail) {
        return new Problem(Code.INVALID_REQUEST, detail);
    }

    private static Problem malformed(JacksonException e, String reason) {
        TokenStreamLocation at = Objects.requireNonNullElse(e.getLocation(), TokenStreamLocation.NA);
        return new Problem(
                Code.INVALID_JSON,
                "bad JSON at line %s, column %s: %s".formatted(at.getLineNr(), at.getColumnNr(), reason));
    }

    private static String fieldOf(JacksonException e) {
        StringBuilder field = new StringBuilder();
        for (JacksonException.Reference step : e.getPath()) {
            field.append(step.getPropertyName() == null ? "[" + step.getIndex() + "]" : "." + step.getPropertyName());
        }
        return field.isEmpty() ? "the body" : field.substring(1);
    }

    private static String kindOf(Class<?> type, String field) {
        if (type == int[].class) {
            // Jackson names the array's type for some faults of its elements.
            return field.endsWith("]") ? "a whole number" : "an array";
        }
        if (Collection.class.isAssignableFrom(type)) {
            return "an array";
        }
        return switch (type.getSimpleName()) {
            case "int", "long", "Integer", "Long" -> "a whole number";
            case "Boolean" -> "true or false";
            case "String", "UUID", "byte[]" -> "a string";
            default -> "an object";
        };
    }
}
