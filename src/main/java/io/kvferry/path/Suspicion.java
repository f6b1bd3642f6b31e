package io.kvferry.path;

import java.util.concurrent.TimeUnit;

/**
 * How far to trust the route from one NIC to one remote endpoint. After a failure others are preferred, for twice as long
 * each time, since the transfer that tries it again pays for the attempt.
 */
final class Suspicion {
    /** A route that has work and shows no progress for this long has failed, whatever the provider says. */
    static final long STALL_NS = TimeUnit.SECONDS.toNanos(2);
    /** A transfer that finds no working route for this long fails. */
    static final int GIVE_UP_S = 10;

    private static final long FIRST_PENALTY_NS = TimeUnit.SECONDS.toNanos(15);
    private static final long MAX_PENALTY_NS = TimeUnit.MINUTES.toNanos(5);

    private volatile long failedAtNs;
    private volatile long penaltyNs;

    boolean holdsAt(long nowNs) {
        return nsSinceFailure(nowNs) < penaltyNs;
    }

    long nsSinceFailure(long nowNs) {
        return penaltyNs == 0 ? Long.MAX_VALUE : nowNs - failedAtNs;
    }

    /** Returns whether this is news. */
    boolean onFailure(long nowNs) {
        boolean isNews = !holdsAt(nowNs);
        failedAtNs = nowNs;
        if (isNews) {
            penaltyNs = Math.clamp(2 * penaltyNs, FIRST_PENALTY_NS, MAX_PENALTY_NS);
        }
        return isNews;
    }

    void onSuccess() {
        if (penaltyNs != 0) {
            penaltyNs = 0;
        }
    }
}
