package io.kvferry.api;

import static io.kvferry.api.TestNode.WAIT;
import static io.kvferry.api.TestNode.newId;
import static org.assertj.core.api.Assertions.assertThat;

import io.kvferry.api.TestNode.Answer;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** The rules of an offer that grows, and how a pull that follows it can end. {@link AnyLayouts} has the bytes. */
class StreamingTest {
    private static final int LAYER_TOKEN_BYTES = 4 * 2 * 32;

    private final TwoPools pools = new TwoPools();
    private final String source = pools.offer(List.of(1, 2, 3), "complete", false);
    private final String pull = "/v1/decode/pulls/" + newId();

    @Test
    void nothingMovesUntilItIsSaidToBeReady() {
        patch("tokens", 12);

        pools.pull(List.of(4, 5, 6), source, "timeout_ms", 300).assertFailed("timeout", "with 0 bytes in");

        pools.assertNothingElseChanged();
    }

    @Test
    void aLatePullTakesAStaircaseAndReportsItsProgress() {
        patch("ready_tokens", 3);
        patch("ready_tokens", 7, "ready_layers", 1);
        assertThat(patch("ready_tokens", 2).json().path("ready").toString())
                .isEqualTo("[{\"tokens\":3},{\"layers\":1,\"tokens\":7}]");

        Answer running = follow(List.of(4, 5, 6), 7 + 3 + 3);

        assertThat(running.json().path("total_bytes").asLong()).isEqualTo(7 * 3 * LAYER_TOKEN_BYTES);
        patch("tokens", 6, "complete", true).assertProblem(400, "invalid_range", "must be from 7");
        patch("tokens", 10, "complete", true);
        assertThat(pools.decode.get(pull + WAIT).state()).isEqualTo("done");
        pools.assertMoved(List.of(1, 2, 3), List.of(4, 5, 6), 0, 10);
    }

    @Test
    void allBytesAreNotEnoughUntilTheOfferIsComplete() {
        patch("ready_layers", 3);
        follow(List.of(4, 5, 6), 3 * 12);

        pools.prefill.delete(TestNode.offerPath(source));

        pools.decode.get(pull + WAIT).assertFailed("offer_cancelled", "may be reused");
    }

    @Test
    void anOfferThatOutgrowsThePullFailsIt() {
        patch("ready_tokens", 8);
        follow(List.of(4, 5), 3 * 8);

        patch("ready_tokens", 9);

        pools.decode.get(pull + WAIT).assertFailed("invalid_blocks", "the offers end at token 9");
        pools.assertMoved(List.of(1, 2), List.of(4, 5), 0, 8);
    }

    @Test
    void sourcesThatEndApartFailThePullWhicheverCompletesFirst() {
        String other = pools.offer(List.of(7, 8, 9), "tokens", 10);
        patch("ready_tokens", 4);
        pools.decode.call("PUT", pull, pools.pullOf(List.of(4, 5, 6), source, "sources", List.of(source, other)));

        patch("tokens", 9, "complete", true);

        pools.decode.get(pull + WAIT).assertFailed("range_mismatch", "one offer ends at token 9 and another at 10");
    }

    @Test
    void aMarkCannotReachBeyondTheOfferNorCanTheOfferOutgrowFinishedLayers() {
        patch("ready_tokens", 13).assertProblem(400, "invalid_range", "ready_tokens is 13");
        patch("ready_layers", 4).assertProblem(400, "invalid_range", "ready_layers is 4");
        patch("ready_layers", -1).assertProblem(400, "invalid_range", "ready_layers is -1");
        assertThat(patch("ready_layers", 1).json().path("ready")).hasSize(1);

        patch("blocks", List.of(1, 2, 3, 4)).assertProblem(409, "offer_closed", "ready_layers came without");

        assertThat(pools.decode
                        .pullToEnd(Map.of("pool", pools.targetPool, "blocks", List.of(), "sources", List.of(source)))
                        .state())
                .isEqualTo("done");
        patch("ready_layers", 2).assertProblem(409, "offer_closed", "is released");
    }

    @Test
    void anOfferWithNoBlocksGetsItsFirstTokenWithThemAndNoEarlierMark() {
        String path = TestNode.offerPath(pools.offer(List.of(), "complete", false, "ready_layers", 3));

        Answer grown = pools.prefill.call("PATCH", path, Map.of("blocks", List.of(9), "first_token", 8));

        assertThat(grown.text("/first_token") + " to " + grown.text("/tokens")).isEqualTo("8 to 12");
        assertThat(grown.json().path("ready")).isEmpty();
    }

    @Test
    void aFailedPullCanBeTriedAgainInMidStream() {
        patch("ready_layers", 2);
        pools.pull(List.of(4, 5, 6), source, "timeout_ms", 1).assertFailed("timeout", "still waiting");
        follow(List.of(4, 5, 6), 2 * 12);

        patch("complete", true);
        patch("complete", true);

        assertThat(pools.decode.get(pull + WAIT).state()).isEqualTo("done");
        pools.assertMoved(List.of(1, 2, 3), List.of(4, 5, 6), 0, 12);
    }

    private Answer patch(Object... namesAndValues) {
        return pools.prefill.call("PATCH", TestNode.offerPath(source), TwoPools.with(Map.of(), namesAndValues));
    }

    /** Starts the pull, and waits until so many layers' tokens have landed. */
    private Answer follow(List<Integer> blocks, int layerTokens) {
        Answer status = pools.decode.call("PUT", pull, pools.pullOf(blocks, source));
        while (status.state().equals("running")
                && status.json().path("bytes").asInt() < layerTokens * LAYER_TOKEN_BYTES) {
            status = pools.decode.get(pull + "?wait_ms=1");
        }
        assertThat(status.state() + " " + status.text("/bytes"))
                .isEqualTo("running " + layerTokens * LAYER_TOKEN_BYTES);
        return status;
    }
}
