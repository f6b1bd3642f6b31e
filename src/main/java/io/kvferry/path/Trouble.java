package io.kvferry.path;

import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/** A flow's failures since it last got anywhere, and the latest one's cause. */
record Trouble(long sinceNs, String cause) {
    static final int GIVE_UP_S = 10;

    static Trouble after(@Nullable Trouble earlier, String cause, long nowNs) {
        return new Trouble(earlier == null ? nowNs : earlier.sinceNs, cause);
    }

    boolean isHopeless(long nowNs) {
        return nowNs - sinceNs > TimeUnit.SECONDS.toNanos(GIVE_UP_S);
    }

    @Override
    public String toString() {
        return "no route has worked for %s s. The last failure was %s".formatted(GIVE_UP_S, cause);
    }
}
