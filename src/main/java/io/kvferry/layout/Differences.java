package io.kvferry.layout;

import java.util.ArrayList;
import java.util.List;

/** Collects all that a target and a source disagree on, so that one refusal names both sides of each. */
final class Differences {
    private final List<String> found = new ArrayList<>();

    void compare(String name, Object here, Object source) {
        if (!here.equals(source)) {
            found.add("%s is %s here and %s at the source".formatted(name, here, source));
        }
    }

    void requireNone() {
        if (!found.isEmpty()) {
            throw new LayoutException(String.join("; ", found));
        }
    }
}
