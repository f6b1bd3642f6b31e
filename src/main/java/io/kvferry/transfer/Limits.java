package io.kvferry.transfer;

/** The limits that docs/api.md states. */
final class Limits {
    static final int MAX_DURATION_MS = 3_600_000;
    static final int MAX_PULL_SOURCES = 256;
    static final int MAX_RENEWAL_SOURCES = 4096;
    static final int MAX_READERS = 4096;
    static final int MAX_MARKS = 64;
    static final int MAX_LIVE = 16_384;
    static final int MAX_RECORDS = 1_000_000;
    static final int MAX_EVENTS_IN_BATCH = 4096;
    static final int RETENTION_MS = 600_000;

    private Limits() {}
}
