package io.kvferry.transfer;

import io.kvferry.layout.GroupLayout;
import io.kvferry.layout.PoolLayout;
import io.kvferry.memory.Device;
import io.kvferry.memory.Segment;
import io.kvferry.path.Transport;
import io.kvferry.peer.Peer;
import io.kvferry.pool.Code;
import io.kvferry.pool.Ids;
import io.kvferry.pool.Pool;
import io.kvferry.pool.Problem;
import io.kvferry.registration.Registration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.Supplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Brings pools into a node and takes them out again. Mapping and unmapping are slow, so they stay off the conductor.
 */
public final class PoolKeeper implements AutoCloseable {
    private static final Logger log = LoggerFactory.getLogger(PoolKeeper.class);

    private final Node node;
    private final Transport transport;
    private final Supplier<Peer> self;
    /** One at a time, so that two requests are never promised the same free memory. */
    private final ExecutorService allocator = Executors.newSingleThreadExecutor(
            Thread.ofPlatform().name("kvferry-allocator").daemon().factory());
    /** A thread for each, so that nothing delays the return of a dead engine's VRAM. */
    private final ExecutorService unmapper = Executors.newThreadPerTaskExecutor(
            Thread.ofPlatform().name("kvferry-unmapper").daemon().factory());

    /** Where the node is, is known only once it listens. */
    public PoolKeeper(Node node, Transport transport, Supplier<Peer> self) {
        this.node = node;
        this.transport = transport;
        this.self = self;
    }

    /** Each group is in the segment that has its own number. Asking again for the same pool gives the one that exists. */
    public CompletableFuture<Pool> allocate(String name, Pool.Allocated origin, PoolLayout layout) {
        Ids.require("a pool's name", name);
        return CompletableFuture.supplyAsync(
                () -> node.findPool(name)
                        .join()
                        .map(existing -> requireSame(existing, origin, layout))
                        .orElseGet(() -> allocateNew(name, origin, layout)),
                allocator);
    }

    private Pool allocateNew(String name, Pool.Allocated origin, PoolLayout layout) {
        List<Long> sizesBytes =
                layout.groups().values().stream().map(GroupLayout::endBytes).toList();
        // A bad view is refused before any memory is taken for it.
        layout.fittedTo(sizesBytes);
        List<Device> devices = layout.groups().keySet().stream()
                .map(group -> deviceNamed(origin.memories().getOrDefault(group, "host")))
                .toList();
        List<Segment> segments = new ArrayList<>();
        try {
            devices.forEach(device -> segments.add(device.allocate(sizesBytes.get(segments.size()))));
            return add(name, origin, layout, segments);
        } catch (RuntimeException e) {
            Segment.closeAll(segments);
            throw e;
        }
    }

    /** Blocks. The segments pass to the pool only if this returns. */
    public Pool attach(String name, PoolLayout layout, List<Segment> segments) {
        return add(Ids.require("a pool's name", name), new Pool.Attached(), layout, segments);
    }

    /** Blocks. The engine has given the pool's segments the memory for these groups' blocks. */
    public void grow(Pool pool, Map<String, Integer> blocks) {
        node.growPool(pool, pool.prepareGrowth(blocks, group -> transport.extend(pool.name(), group)))
                .join();
        report(pool, "has grown");
    }

    /** Frees an allocated pool that has no offers or pulls. */
    public CompletableFuture<Void> free(String nameOrAddress) {
        // A caller that hangs up cancels its future, which must not skip the unmapping.
        return node.removeIdlePool(nameOrAddress).thenCompose(this::unmap).copy();
    }

    /** Ends a pool's transfers. Completes once they have drained and its memory is let go, or cannot be. */
    public CompletableFuture<Void> detach(Pool pool) {
        return node.removePool(pool).thenCompose(this::tryToUnmap);
    }

    /** Unmapping follows the drain, so its failure must not keep an engine waiting for its blocks. */
    private CompletableFuture<Void> tryToUnmap(Pool pool) {
        return unmap(pool).exceptionally(cause -> {
            log.error(
                    "Pool {} has ended, but could not be unmapped: {}",
                    pool.name(),
                    Problem.of(cause).detail());
            return null;
        });
    }

    private Pool add(String name, Pool.Origin origin, PoolLayout layout, List<Segment> segments) {
        Pool pool = new Pool(
                node.newIdentity(name, self.get()), origin, layout, segments, own -> transport.prepare(name, own));
        node.addPool(pool).join();
        report(pool, "is ready");
        return pool;
    }

    private void report(Pool pool, String news) {
        pool.groups().forEach((name, group) -> {
            String subject = pool.groups().size() > 1 ? pool.name() + ", group " + name + "," : pool.name();
            Registration registration = group.registration();
            log.info(
                    "Pool {} {}: {} blocks, {} bytes in {}, {}",
                    subject,
                    news,
                    group.layout().blocks(),
                    group.layout().sizeBytes(),
                    group.device(),
                    registration
                            .strategy()
                            .map(how -> "direct by %s on %s".formatted(how, registration.nics()))
                            .orElse("packed only"));
            if (transport.isRdma() && !registration.reason().isEmpty()) {
                log.warn("Pool {} has fallen back: {}", subject, registration.reason());
            }
        });
    }

    private CompletableFuture<Void> unmap(Pool pool) {
        return pool.close(unmapper).thenRun(() -> log.info("Pool {} has closed", pool.name()));
    }

    private static Pool requireSame(Pool existing, Pool.Origin origin, PoolLayout layout) {
        if (!existing.origin().equals(origin) || !existing.declared().equals(layout)) {
            throw new Problem(Code.ID_CONFLICT, "pool %s already exists, with another body".formatted(existing.name()));
        }
        return existing;
    }

    private static Device deviceNamed(String memory) {
        try {
            return Device.named(memory);
        } catch (IllegalArgumentException e) {
            throw new Problem(Code.INVALID_REQUEST, String.valueOf(e.getMessage()));
        }
    }

    /** Engines have been detached by now. */
    @Override
    public void close() {
        allocator.close();
        node.pools().join().forEach(pool -> detach(pool).join());
        unmapper.close();
    }
}
