package io.kvferry.api;

import static io.kvferry.api.TestNode.WAIT;
import static io.kvferry.api.TestNode.newId;
import static org.assertj.core.api.Assertions.assertThat;

import io.kvferry.api.TestNode.Answer;
import io.kvferry.layout.Scenario;
import io.kvferry.layout.Shelf;
import io.kvferry.layout.Shelf.Moment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/**
 * Plays a scenario on two nodes, through REST alone. A source's cells are noise until the moment that makes them ready,
 * and the pull must catch up with each moment, so a cell that moves too early or too late is seen.
 */
final class Rehearsal {
    private final TestNode prefill;
    private final TestNode decode;
    private final Scenario scenario;
    private final List<String> sourcePools = new ArrayList<>();
    private final List<String> sources = new ArrayList<>();
    private final String pullPath = "/v1/decode/pulls/" + newId();

    private Rehearsal(TestNode prefill, TestNode decode, Scenario scenario) {
        this.prefill = prefill;
        this.decode = decode;
        this.scenario = scenario;
    }

    /** Returns the path that the pull took. */
    static String play(TestNode prefill, TestNode decode, Scenario scenario) {
        return new Rehearsal(prefill, decode, scenario).play();
    }

    private String play() {
        for (Map<String, Shelf> rank : scenario.sources) {
            sourcePools.add(allocate(prefill, rank));
            sources.add(sourcePools.getLast() + "/" + newId());
        }
        String targetPool = allocate(decode, scenario.target);
        upload(decode, targetPool, scenario.target);
        Map<String, Object> wanted =
                byGroup(scenario.target, shelf -> Map.of("blocks", shelf.ids, "first_token", shelf.firstToken));
        Map<String, Object> reader = Map.of("index", scenario.readerIndex, "count", scenario.readerCount);
        Map<String, Object> body = Map.of(
                "pool", targetPool, "groups", wanted, "sources", sources, "reader", reader, "timeout_ms", 100_000);
        scenario.moments.subList(0, scenario.momentsBeforePull).forEach(this::reach);
        assertThat(decode.call("PUT", pullPath, body).status()).isEqualTo(200);

        Answer pull = null;
        for (Moment moment : scenario.moments.subList(scenario.momentsBeforePull, scenario.moments.size())) {
            reach(moment);
            pull = awaitBytes(scenario.expect(moment), moment);
            scenario.target.forEach(
                    (group, shelf) -> assertThat(Arrays.mismatch(decode.bytesOf(targetPool, group), shelf.bytes))
                            .as("the first wrong byte of %s at %s", group, moment)
                            .isEqualTo(-1));
        }

        assertThat(pull.state()).as("%s", pull.json()).isEqualTo("done");
        assertThat(pull.json().get("total_bytes")).isEqualTo(pull.json().get("bytes"));
        sources.forEach(source -> prefill.delete(TestNode.offerPath(source)));
        sourcePools.forEach(pool -> prefill.delete("/v1/pools/" + pool));
        decode.delete("/v1/pools/" + targetPool);
        return pull.text("/path");
    }

    /** The buffers of "aux" are in host memory, wherever the rest is. */
    private static String allocate(TestNode node, Map<String, Shelf> rank) {
        Map<String, Object> groups = byGroup(
                rank,
                shelf -> TwoPools.with(
                        shelf.toJson(), "memory", shelf.kind.name().equals("aux") ? "host" : null));
        return node.allocate(Map.of("model", "m", "groups", groups));
    }

    private static void upload(TestNode node, String pool, Map<String, Shelf> rank) {
        rank.forEach((group, shelf) -> node.write(pool, group, shelf.bytes));
    }

    private void reach(Moment moment) {
        for (int i = 0; i < sources.size(); i++) {
            reach(moment, scenario.sources.get(i), sourcePools.get(i), sources.get(i));
        }
    }

    private void reach(Moment moment, Map<String, Shelf> rank, String pool, String source) {
        rank.values().forEach(shelf -> shelf.fill(0, moment));
        upload(prefill, pool, rank);
        Map<String, Object> body = new HashMap<>(Map.of("tokens", moment.tokens(), "complete", moment.isComplete()));
        body.put(
                "groups",
                byGroup(
                        rank,
                        shelf -> Map.of("blocks", shelf.idsUpTo(moment.tokens()), "first_token", shelf.firstToken)));
        if (rank.size() == 1
                && rank.values().iterator().next().idsUpTo(moment.tokens()).isEmpty()) {
            body.remove("tokens");
        }
        boolean hasTokens = rank.values().stream().anyMatch(shelf -> !shelf.kind.isState());
        if (!moment.isComplete() && hasTokens) {
            body.put("ready_layers", moment.layers());
            body.put("ready_tokens", moment.areLayersFinished() ? null : moment.tokens());
        }
        Answer offer = moment.equals(scenario.moments.getFirst())
                ? prefill.call("PUT", TestNode.offerPath(source), TwoPools.with(body, "pool", pool))
                : prefill.call("PATCH", TestNode.offerPath(source), body);
        // A source that the pull has no use for, or no more, is let go when the pull ends.
        assertThat(offer.status() == 200 || offer.text("/detail").contains("is released"))
                .as("%s", offer.json())
                .isTrue();
    }

    private Answer awaitBytes(long bytes, Moment moment) {
        Answer pull = decode.get(pullPath + (moment.isComplete() ? WAIT : ""));
        while (pull.state().equals("running") && pull.json().path("bytes").asLong() < bytes) {
            pull = decode.get(pullPath + "?wait_ms=1");
        }
        assertThat(pull.json().path("bytes").asLong())
                .as("%s at %s", pull.json(), moment)
                .isEqualTo(bytes);
        assertThat(pull.state()).as("%s", pull.json()).isEqualTo(moment.isComplete() ? "done" : "running");
        return pull;
    }

    private static Map<String, Object> byGroup(Map<String, Shelf> rank, Function<Shelf, Object> describe) {
        Map<String, Object> groups = new LinkedHashMap<>();
        rank.forEach((name, shelf) -> groups.put(name, describe.apply(shelf)));
        return groups;
    }
}
