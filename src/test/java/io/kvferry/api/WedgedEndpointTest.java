package io.kvferry.api;

import static org.assertj.core.api.Assertions.assertThat;

import io.kvferry.fabric.EfaDouble;
import io.kvferry.fabric.EfaDouble.Fault;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** Apart from {@link EfaFaultsTest}, whose nodes must let everything go. */
@Tag("doubles")
class WedgedEndpointTest {
    @RegisterExtension
    final EfaDouble efa = new EfaDouble();

    @Test
    void anEndpointThatWillNotCloseFailsLivenessForGood() {
        try (TestNode node = TestNode.onEfa()) {
            assertThat(node.probes()).containsExactly(200, 200);

            efa.set(1, "close_fails", 1);
            efa.set(1, "fault", Fault.REMOVED.number);
            TestNode.eventually(() -> !node.probes().equals(List.of(200, 200)));
            efa.reset();

            assertThat(node.probes()).containsExactly(503, 503);
            assertThat(node.get("/actuator/health").text("/components/endpoints/details/wedged/efa1"))
                    .contains("fi_close of an endpoint");
        }
    }
}
