package io.kvferry.pool;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;

class GateTest {
    @Test
    void closingShutsNewcomersOutAndWaitsForTheLastToLeave() {
        Gate gate = new Gate();
        assertThat(gate.tryEnter()).isTrue();
        assertThat(gate.tryEnter()).isTrue();

        CompletableFuture<Void> empty = gate.close();

        assertThat(gate.tryEnter()).isFalse();
        gate.leave();
        assertThat(empty).isNotDone();
        gate.leave();
        assertThat(empty).isCompleted();
    }
}
