package io.kvferry.cli;

import com.fasterxml.jackson.annotation.JsonValue;
import java.util.Locale;

/** One line of the doctor's report. Whatever is not {@code ok} has a fix. */
record Finding(String check, Status status, String detail, String fix) {
    enum Status {
        OK,
        /** A node would work, but more slowly or with less room than it could. */
        WARN,
        /** A node would not start, or could not use a device. */
        FAIL;

        @JsonValue
        @Override
        public String toString() {
            return name().toLowerCase(Locale.ROOT);
        }
    }

    static Finding ok(String check, String detail) {
        return new Finding(check, Status.OK, detail, "");
    }

    static Finding warn(String check, String detail, String fix) {
        return new Finding(check, Status.WARN, detail, fix);
    }

    static Finding fail(String check, String detail, String fix) {
        return new Finding(check, Status.FAIL, detail, fix);
    }
}
