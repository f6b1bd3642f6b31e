package io.kvferry.layout;

import static io.kvferry.layout.LayoutException.requireRange;

import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/** A rectangle of a model's layers and KV heads, by their global ids. */
public record Shard(int firstLayer, int layers, int firstHead, int heads) {
    public Shard {
        requireRange("shard.first_layer", firstLayer, 0, 4095);
        requireRange("shard.layers", layers, 1, 4096);
        requireRange("shard.first_head", firstHead, 0, 4095);
        requireRange("shard.heads", heads, 1, 4096);
    }

    int endLayer() {
        return firstLayer + layers;
    }

    int endHead() {
        return firstHead + heads;
    }

    long area() {
        return (long) layers * heads;
    }

    boolean contains(Shard other) {
        return intersect(other).equals(Optional.of(other));
    }

    Optional<Shard> intersect(Shard other) {
        return between(
                Math.max(firstLayer, other.firstLayer),
                Math.min(endLayer(), other.endLayer()),
                Math.max(firstHead, other.firstHead),
                Math.min(endHead(), other.endHead()));
    }

    /** What is left around a hole that lies inside this shard. */
    List<Shard> around(Shard hole) {
        List<Shard> rest = new ArrayList<>();
        between(firstLayer, hole.firstLayer, firstHead, endHead()).ifPresent(rest::add);
        between(hole.firstLayer, hole.endLayer(), firstHead, hole.firstHead).ifPresent(rest::add);
        between(hole.firstLayer, hole.endLayer(), hole.endHead(), endHead()).ifPresent(rest::add);
        between(hole.endLayer(), endLayer(), firstHead, endHead()).ifPresent(rest::add);
        return rest;
    }

    private static Optional<Shard> between(int firstLayer, int endLayer, int firstHead, int endHead) {
        return firstLayer < endLayer && firstHead < endHead
                ? Optional.of(new Shard(firstLayer, endLayer - firstLayer, firstHead, endHead - firstHead))
                : Optional.empty();
    }

    @Override
    public String toString() {
        return "layers %s-%s, heads %s-%s".formatted(firstLayer, endLayer() - 1, firstHead, endHead() - 1);
    }
}
