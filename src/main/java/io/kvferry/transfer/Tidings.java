package io.kvferry.transfer;

import io.kvferry.layout.GroupLayout;
import io.kvferry.peer.Message.GroupSketch;
import io.kvferry.peer.Message.Holding;
import io.kvferry.peer.Message.Offered;
import io.kvferry.peer.Message.Sketch;
import io.kvferry.pool.Code;
import io.kvferry.pool.Problem;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * All that a source has said of one offer.
 *
 * @param blockIds of the groups that it has exposed for the direct or the mapped path
 */
record Tidings(Sketch pool, Offered latest, Map<String, int[]> blockIds) {
    static Tidings of(@Nullable Sketch known, @Nullable Tidings earlier, Offered news) {
        if (!(news.pool().orElse(earlier == null ? known : earlier.pool) instanceof Sketch pool)
                || !pool.groups().keySet().equals(news.groups().keySet())) {
            throw new Problem(Code.PEER_REJECTED, "the source's offer is not of the pool that it described");
        }
        Map<String, int[]> blockIds = earlier == null ? new HashMap<>() : new HashMap<>(earlier.blockIds);
        news.groups().forEach((group, holding) -> blockIds.merge(group, holding.newBlocks(), Tidings::join));
        return new Tidings(pool, news, blockIds);
    }

    private static int[] join(int[] old, int[] added) {
        if (added.length == 0) {
            return old;
        }
        int[] all = Arrays.copyOf(old, old.length + added.length);
        System.arraycopy(added, 0, all, old.length, added.length);
        return all;
    }

    boolean has(String group) {
        return pool.groups().containsKey(group);
    }

    boolean leavesOut(String group) {
        return isComplete() && holdingOf(group).blocks() == 0;
    }

    GroupSketch sketchOf(String group) {
        return Objects.requireNonNull(pool.groups().get(group));
    }

    GroupLayout layoutOf(String group) {
        return sketchOf(group).layout();
    }

    Holding holdingOf(String group) {
        return Objects.requireNonNull(latest.groups().get(group));
    }

    boolean hasIdsOf(String group) {
        return Objects.requireNonNull(blockIds.get(group)).length
                == holdingOf(group).blocks();
    }

    int[] idsOf(String group) {
        if (!hasIdsOf(group)) {
            throw new Problem(Code.PEER_REJECTED, "the source exposed less than it offered");
        }
        return Objects.requireNonNull(blockIds.get(group));
    }

    boolean isComplete() {
        return latest.complete();
    }
}
