package io.kvferry.fabric;

/** What to ask fi_getinfo for. An empty string matches anything. */
record Query(String provider, String fabric, String host, long caps) {
    static final long MSG = 1L << 1;
    static final long RMA = 1L << 2;
    static final long READ = 1L << 8;
    static final long RECV = 1L << 10;
    static final long SEND = 1L << 11;
    static final long REMOTE_READ = 1L << 12;
    static final long HMEM = 1L << 47;

    static final long FOR_MESSAGES = MSG | SEND | RECV;
    static final long FOR_READS = FOR_MESSAGES | RMA | READ | REMOTE_READ;

    private static final int THREAD_SAFE = 1;
    private static final int THREAD_DOMAIN = 3;

    boolean has(long capability) {
        return (caps & capability) != 0;
    }

    /** A domain for messages has one thread. One for reads is shared, and registers memory while others read. */
    int threading() {
        return has(RMA) ? THREAD_SAFE : THREAD_DOMAIN;
    }
}
