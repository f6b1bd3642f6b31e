package io.kvferry.cli;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.kvferry.api.TestNode;
import io.kvferry.cli.PoolPair.End;
import java.util.Random;
import org.junit.jupiter.api.Test;

class PoolPairTest {
    @Test
    void theBenchmarksCheckSeesARequestThatWasNotMovedAndOneThatWasNotAskedFor() {
        End prefill = new End(new RestNode(TestNode.prefill().url(), ""), "host");
        End decode = new End(new RestNode(TestNode.decode().url(), ""), "host");
        Random random = new Random(7);
        try (PoolPair pair = new PoolPair(new Cache(Model.LLAMA_70B_TP8, Paging.VLLM, 2, 64), prefill, decode)) {
            pair.allocateAndFill();
            PoolPair.Request moved = pair.shuffle(random);
            pair.move(moved);
            assertThatThrownBy(pair::check).hasMessageStartingWith("wrong bytes");

            pair.settle(moved);
            pair.check();

            pair.settle(pair.shuffle(random));
            assertThatThrownBy(pair::check).hasMessageStartingWith("wrong bytes");
        }
    }
}
