package io.kvferry.cli;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.kvferry.api.TestNode;
import io.kvferry.cli.PoolPair.End;
import java.util.Random;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class PoolPairTest {
    @ParameterizedTest
    @CsvSource({"GPT_OSS_120B_TP4, VLLM", "LLAMA_70B_TP4_TO_TP8, TOKEN_MAJOR", "LLAMA_70B_TP4_TO_TP8, CROSS_LAYER"})
    void theBenchmarksCheckSeesARequestThatWasNotMovedAndOneThatWasNotAskedFor(Model model, Paging paging) {
        End prefill = new End(new RestNode(TestNode.prefill().url(), ""), "host");
        End decode = new End(new RestNode(TestNode.decode().url(), ""), "host");
        Random random = new Random(7);
        try (PoolPair pair = new PoolPair(Cache.allOf(model, paging, 32), prefill, decode)) {
            pair.allocateAndFill();
            PoolPair.Request moved = pair.shuffle(random);
            pair.pull(moved, pair.offer(moved, true));
            assertThatThrownBy(pair::check).hasMessageStartingWith("wrong bytes");

            pair.settle(moved);
            pair.check();

            pair.settle(pair.shuffle(random));
            assertThatThrownBy(pair::check).hasMessageStartingWith("wrong bytes");
        }
    }
}
