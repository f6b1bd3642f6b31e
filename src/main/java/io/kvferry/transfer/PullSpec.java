package io.kvferry.transfer;

import io.kvferry.peer.Message.Reader;
import io.kvferry.pool.Problem;
import java.util.List;

public record PullSpec(
        String pool, List<Integer> blocks, List<String> sources, int firstToken, int timeoutMs, Reader reader) {
    public PullSpec {
        Problem.requireRange("the number of sources", sources.size(), 1, Limits.MAX_PULL_SOURCES);
        Problem.requireRange("timeout_ms", timeoutMs, 1, Limits.MAX_DURATION_MS);
        Problem.requireRange("reader.count", reader.count(), 1, Limits.MAX_READERS);
        Problem.requireRange("reader.index", reader.index(), 0, reader.count() - 1);
    }
}
