package io.kvferry.path;

import java.util.concurrent.TimeUnit;

/**
 * How far to trust the route from one NIC to one remote endpoint. After a failure others are preferred, for twice as
 * long each time, since the transfer that tries it again pays for the attempt.
 */
final class Suspicion {
    /** A route that has work and shows no progress for this long has failed, whatever the provider says. */
    static final long STALL_NS = TimeUnit.SECONDS.toNanos(2);
    /** Not even a last resort is tried again sooner, since each failure costs its endpoint's other flows some work. */
    static final long REST_NS = TimeUnit.MILLISECONDS.toNanos(500);

    static final long FIRST_PENALTY_NS = TimeUnit.SECONDS.toNanos(15);
    /** A read also fails on a sound route, if its source has just let the memory go. */
    static final long FIRST_READ_ERROR_PENALTY_NS = TimeUnit.SECONDS.toNanos(1);

    private static final long MAX_PENALTY_NS = TimeUnit.MINUTES.toNanos(5);

    private volatile long failedAtNs;
    private volatile long penaltyNs;
    private volatile String cause = "";

    boolean holdsAt(long nowNs) {
        return nsSinceFailure(nowNs) < penaltyNs;
    }

    long nsSinceFailure(long nowNs) {
        return penaltyNs == 0 ? Long.MAX_VALUE : nowNs - failedAtNs;
    }

    String cause() {
        return cause;
    }

    /** Returns whether this is news. */
    boolean onFailure(String latestCause, long leastPenaltyNs, long nowNs) {
        boolean isNews = !holdsAt(nowNs);
        cause = latestCause;
        failedAtNs = nowNs;
        if (isNews) {
            penaltyNs = Math.clamp(2 * penaltyNs, leastPenaltyNs, MAX_PENALTY_NS);
        }
        return isNews;
    }

    void onSuccess() {
        if (penaltyNs != 0) {
            penaltyNs = 0;
        }
    }
}
