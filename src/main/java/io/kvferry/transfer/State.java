package io.kvferry.transfer;

import com.fasterxml.jackson.annotation.JsonValue;
import java.util.Locale;

/** An offer is held and then released, expired or cancelled. A pull is running and then done, failed or cancelled. */
public enum State {
    HELD,
    RELEASED,
    EXPIRED,
    RUNNING,
    DONE,
    FAILED,
    CANCELLED;

    @JsonValue
    @Override
    public String toString() {
        return name().toLowerCase(Locale.ROOT);
    }
}
