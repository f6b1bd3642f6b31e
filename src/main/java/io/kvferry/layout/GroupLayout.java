package io.kvferry.layout;

import static io.kvferry.layout.LayoutException.requireRange;

import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import java.util.function.BiFunction;
import java.util.function.Function;

/**
 * Layers that a request names with one list of blocks. Each <em>section</em> is one kind of cell in those blocks, such
 * as the KV, its scales, or a piece of a recurrent state, and is sharded in its own way.
 *
 * @param state whether its blocks are not tokens, and are copied whole
 * @param windowTokens how many of a request's last tokens these layers look at; 0 for all of them
 */
public record GroupLayout(boolean state, int windowTokens, Map<String, Layout> sections) {
    public static final int MAX_SECTIONS = 16;

    public GroupLayout {
        requireRange("the number of sections", sections.size(), 1, MAX_SECTIONS);
        requireRange("window_tokens", windowTokens, 0, Integer.MAX_VALUE);
        sections = Collections.unmodifiableMap(new LinkedHashMap<>(sections));
        requireAlike("blocks", sections, Layout::blocks);
        requireAlike("block_tokens", sections, Layout::blockTokens);
        requireAlike("layers", sections, layout -> layout.shard().layerIds());
        if (state && (windowTokens > 0 || anyOf(sections).blockTokens() > 1)) {
            throw new LayoutException("a state has no tokens, so block_tokens must be 1, and window_tokens left out");
        }
    }

    public int blocks() {
        return anyOf(sections).blocks();
    }

    public int blockTokens() {
        return anyOf(sections).blockTokens();
    }

    /** The bytes of all cells, without any gaps between them. */
    public long sizeBytes() {
        return sections.values().stream().mapToLong(Layout::sizeBytes).sum();
    }

    /** Where its last cell ends, if all are in one segment. */
    public long endBytes() {
        return sections.entrySet().stream()
                .mapToLong(section -> LayoutException.at(placeOf(section.getKey()), section.getValue()::endBytes))
                .max()
                .orElseThrow();
    }

    public Layout section(String name) {
        if (!(sections.get(name) instanceof Layout layout)) {
            throw new LayoutException("there is no such section; those are " + sections.keySet());
        }
        return layout;
    }

    /** How an error names a section, which it need not where there is only one. */
    public String placeOf(String section) {
        return sections.size() > 1 ? "section " + section : "";
    }

    public GroupLayout withBlocks(int count) {
        return map((_, layout) -> layout.withBlocks(count));
    }

    /** The segments that its views are in, rising. */
    public List<Integer> segments() {
        return sections.values().stream()
                .flatMap(layout -> layout.views().stream())
                .map(View::segment)
                .distinct()
                .sorted()
                .toList();
    }

    /** With each view's segment counted among {@link #segments} alone. */
    public GroupLayout inOwnSegments() {
        List<Integer> own = segments();
        return map((_, layout) -> layout.moved(own::indexOf, 0));
    }

    /** Proves that the views give each cell a place of its own in these segments, and joins those it can. */
    GroupLayout fittedTo(List<Long> segmentBytes) {
        return map(new ViewCheck(segmentBytes)::fit);
    }

    /** A section that only the source has is refused too: KV without its scales is not the same KV. */
    public GroupLayout requireFitsWith(GroupLayout source) {
        Differences differences = new Differences();
        differences.compare("state", state, source.state);
        differences.compare("window_tokens", windowTokens, source.windowTokens);
        differences.compare("sections", new TreeSet<>(sections.keySet()), new TreeSet<>(source.sections.keySet()));
        differences.requireNone();
        sections.forEach((name, layout) -> LayoutException.at(placeOf(name), () -> {
            layout.requireFitsWith(source.section(name));
            return layout;
        }));
        return source;
    }

    private GroupLayout map(BiFunction<String, Layout, Layout> change) {
        Map<String, Layout> changed = new LinkedHashMap<>(sections);
        changed.replaceAll((name, layout) -> LayoutException.at(placeOf(name), () -> change.apply(name, layout)));
        return new GroupLayout(state, windowTokens, changed);
    }

    private static Layout anyOf(Map<String, Layout> sections) {
        return sections.values().iterator().next();
    }

    private static void requireAlike(String name, Map<String, Layout> sections, Function<Layout, Object> trait) {
        List<Object> values = sections.values().stream().map(trait).distinct().toList();
        if (values.size() > 1) {
            throw new LayoutException("a group's sections must have the same %s, but have %s and %s"
                    .formatted(name, values.get(0), values.get(1)));
        }
    }
}
