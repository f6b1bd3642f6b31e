package io.kvferry.pool;

import io.kvferry.layout.GroupLayout;
import io.kvferry.layout.PoolLayout;
import io.kvferry.layout.Tenancy;
import io.kvferry.memory.Segment;
import io.kvferry.registration.Registration;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;

/** One rank's KV memory, in one or more groups. */
public final class Pool {
    public sealed interface Origin {}

    /**
     * The service's own memory, with a segment for each group.
     *
     * @param memories by group
     * @param orders of the dense sections, by group and section
     */
    public record Allocated(Map<String, String> memories, Map<List<String>, String> orders) implements Origin {}

    /** An engine's memory. */
    public record Attached() implements Origin {}

    /** The signer makes an address of the id, with whichever token is current. */
    public record Identity(String name, String id, UnaryOperator<String> signer) {}

    /** More blocks, checked and registered but not yet in use. */
    public record Growth(PoolLayout declared, Map<String, Registration> registrations) {}

    private final String name;
    private final Identity identity;
    private final Origin origin;
    private final List<Segment> segments;
    private final Map<String, Group> groups = new LinkedHashMap<>();
    private final Map<String, Tenancy> tenancies;
    private final BlockHolds holds;
    private final Gate users = new Gate();
    /** As its owner gave it, before any views were joined. */
    private volatile PoolLayout declared;

    private volatile int revision;

    /** Checks the layout, and blocks while each group's segments are registered. The pool's end closes them all. */
    public Pool(
            Identity identity,
            Origin origin,
            PoolLayout declared,
            List<Segment> segments,
            Function<List<Segment>, Registration> register) {
        this.name = identity.name();
        this.identity = identity;
        this.origin = origin;
        this.declared = declared;
        this.segments = List.copyOf(segments);
        PoolLayout fitted = fit(declared);
        tenancies = Tenancy.of(declared);
        holds = new BlockHolds(declared, tenancies);
        fitted.groups().forEach((group, layout) -> groups.put(group, within(group, () -> open(layout, register))));
    }

    private PoolLayout fit(PoolLayout layout) {
        return layout.fittedTo(segments.stream().map(Segment::sizeBytes).toList());
    }

    private Group open(GroupLayout layout, Function<List<Segment>, Registration> register) {
        List<Segment> own = layout.segments().stream().map(segments::get).toList();
        Problem.require(
                own.stream().map(Segment::device).distinct().count() == 1, "a group's segments must be on one device");
        return new Group(name, layout.inOwnSegments(), own, register.apply(own), users);
    }

    public String name() {
        return name;
    }

    /** Names this pool of this process, and no successor. */
    public String id() {
        return identity.id();
    }

    /** The id as callers have it. */
    public String address() {
        return identity.signer().apply(identity.id());
    }

    public Origin origin() {
        return origin;
    }

    public PoolLayout declared() {
        return declared;
    }

    /** As transfers use it: with views joined, and each group's segments counted by themselves. */
    public PoolLayout layout() {
        Map<String, GroupLayout> layouts = new LinkedHashMap<>();
        groups.forEach((group, memory) -> layouts.put(group, memory.layout()));
        return new PoolLayout(layouts);
    }

    /** In the order in which they were declared. */
    public Map<String, Group> groups() {
        return Collections.unmodifiableMap(groups);
    }

    public Group group(String group) {
        if (!(groups.get(group) instanceof Group found)) {
            throw new Problem(
                    Code.INVALID_REQUEST,
                    "pool %s has no group %s; it has %s"
                            .formatted(name, Ids.require("a group's name", group), groups.keySet()));
        }
        return found;
    }

    /** Where each group's segments stand among those that the pool was made of. */
    public Map<String, List<Integer>> segmentNumbers() {
        Map<String, List<Integer>> numbers = new HashMap<>();
        groups.forEach((group, memory) -> numbers.put(
                group, memory.segments().stream().map(segments::indexOf).toList()));
        return numbers;
    }

    /** The group that a call means when it names none. */
    public String onlyGroup() {
        if (groups.size() > 1) {
            throw new Problem(
                    Code.INVALID_REQUEST,
                    "pool %s has the groups %s, so the call must say which it means".formatted(name, groups.keySet()));
        }
        return groups.keySet().iterator().next();
    }

    /** Where there are several groups, a refusal says which one it is about. */
    public <T> T within(String group, Supplier<T> action) {
        return Problem.at(declared.placeOf(group), action);
    }

    /** Only the conductor may use these. */
    public BlockHolds holds() {
        return holds;
    }

    /** Changes whenever what peers are told of the pool does, once its segments have the memory. */
    public int revision() {
        return revision;
    }

    /** Blocks. The segments have the memory for these blocks by now. */
    public Growth prepareGrowth(Map<String, Integer> blocks, Function<Group, Registration> extend) {
        blocks.forEach(
                (group, count) -> Problem.require(count >= group(group).layout().blocks(), "a pool cannot shrink"));
        PoolLayout larger = declared.withBlocks(blocks);
        fit(larger);
        Problem.require(
                Tenancy.of(larger).equals(tenancies),
                "groups that share memory must grow in step, and no others may come to overlap");
        Map<String, Registration> registrations = new HashMap<>();
        groups.forEach((group, memory) -> registrations.put(group, extend.apply(memory)));
        return new Growth(larger, registrations);
    }

    /** No block moves, so transfers under way carry on. Only the conductor may call this. */
    public void grow(Growth growth) {
        declared = growth.declared();
        holds.growTo(declared);
        growth.registrations()
                .forEach((group, extended) ->
                        group(group).grow(declared.group(group).blocks(), extended));
        int next = revision + 1;
        revision = next;
    }

    /** Unmaps the memory on {@code unmapper}, once nobody retains any group. */
    public CompletableFuture<Void> close(Executor unmapper) {
        return users.close().thenRunAsync(() -> Segment.closeAll(segments), unmapper);
    }
}
