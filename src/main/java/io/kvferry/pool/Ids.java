package io.kvferry.pool;

import java.util.regex.Pattern;

/** The names that callers choose for pools, offers and pulls. They are safe in a URL, a source and a log line. */
public final class Ids {
    private static final Pattern ID = Pattern.compile("[A-Za-z0-9_-][A-Za-z0-9_.:-]{0,127}");

    private Ids() {}

    public static boolean isValid(String id) {
        return ID.matcher(id).matches();
    }

    public static String require(String what, String id) {
        if (!isValid(id)) {
            throw new Problem(
                    Code.INVALID_REQUEST,
                    what
                            + " must be 1 to 128 of A-Z, a-z, 0-9, '_', '-', '.' and ':', and not start with the last two");
        }
        return id;
    }
}
