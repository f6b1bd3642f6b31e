package io.kvferry.fabric;

/** What a region is for. No peer may write to either kind. */
public enum Access {
    POOL(Query.READ | Query.REMOTE_READ, "FI_READ|FI_REMOTE_READ"),
    SLOTS(Query.SEND | Query.RECV, "FI_SEND|FI_RECV");

    final long flags;
    private final String flagNames;

    Access(long flags, String flagNames) {
        this.flags = flags;
        this.flagNames = flagNames;
    }

    @Override
    public String toString() {
        return flagNames;
    }
}
