package io.kvferry.path;

import io.kvferry.memory.CrossCopier;
import io.kvferry.memory.Segment;
import io.kvferry.pool.Gate;
import io.kvferry.pool.Group;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;

/** A neighbour's pool, mapped into this process. Whether its bytes can be trusted is still for its node to confirm. */
public final class Loan {
    private final int revision;
    private final Map<String, List<Segment>> segmentsByGroup;
    private final Gate users = new Gate();
    private volatile boolean hasFailed;

    /** A GPU's segments belong to the device that they were mapped for, wherever their memory is. */
    public Loan(int revision, Map<String, List<Segment>> segmentsByGroup) {
        this.revision = revision;
        this.segmentsByGroup = segmentsByGroup;
    }

    public int revision() {
        return revision;
    }

    /** After a copy has failed, pulls are better off on the fabric. */
    public boolean hasFailed() {
        return hasFailed;
    }

    public boolean tryRetain() {
        return users.tryEnter();
    }

    public void release() {
        users.leave();
    }

    void onFailedCopy() {
        hasFailed = true;
    }

    /** Nothing, if the pool has outgrown this loan or the target cannot copy from it. */
    public Optional<Mapping> mappingOf(String group, int poolRevision, Group target) {
        return Optional.ofNullable(segmentsByGroup.get(group))
                .filter(segments -> poolRevision <= revision
                        && CrossCopier.serves(target.device())
                        && Segment.areMapped(target.segments())
                        && segments.stream()
                                .allMatch(segment -> segment.device().equals(target.device())))
                .map(segments -> new Mapping(this, segments));
    }

    /** Completes once it may be unmapped. */
    public CompletableFuture<Void> close() {
        return users.close();
    }

    /** One of its groups. */
    public record Mapping(Loan loan, List<Segment> segments) {}
}
