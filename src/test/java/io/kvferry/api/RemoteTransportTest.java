package io.kvferry.api;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
import java.util.stream.LongStream;
import org.junit.jupiter.api.MethodOrderer;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestMethodOrder;
import org.junit.jupiter.api.condition.EnabledIfEnvironmentVariable;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.MethodSource;

/** The transport tests between two running nodes, which tools/soft-roce or tools/two-hosts has started. */
@Tag("remote")
@ParameterizedClass
@MethodSource("memories")
@TestMethodOrder(MethodOrderer.OrderAnnotation.class)
class RemoteTransportTest extends TransportTest {
    private static final String GUEST_SHELL = "KVFERRY_TEST_GUEST_SHELL";

    RemoteTransportTest(String memory) {
        super(node("PREFILL", memory), node("DECODE", memory), Scale.SMALL);
    }

    static List<String> memories() {
        return List.of(
                System.getenv().getOrDefault("KVFERRY_TEST_MEMORY", "host").split(",", -1));
    }

    private static TestNode node(String role, String memory) {
        String url = Objects.requireNonNull(System.getenv("KVFERRY_TEST_" + role), "run make test-verbs or test-efa");
        return new TestNode(URI.create(url))
                .sendingToken(System.getenv("KVFERRY_TOKEN"))
                .loadingInto(memory);
    }

    @Test
    @Order(Integer.MAX_VALUE)
    @EnabledIfEnvironmentVariable(named = GUEST_SHELL, matches = ".+", disabledReason = "it takes a link down")
    void whenALinkGoesDownTheOtherRailCarriesBothPaths() throws IOException {
        assertThat(decode.get("/v1/node").text("/fabric/provider")).isEqualTo("verbs");
        assertThat(decode.perNic("failures")).containsExactly(0, 0);
        List<TwoPools> both = List.of(largePools(Fragment.LARGE), largePools(Fragment.SMALL));
        both.forEach(TwoPools::reverse);

        Files.writeString(Path.of(System.getenv(GUEST_SHELL)), "ip link set rail1 down\n");

        for (int round = 0; round < 20 && !(hasFailure(prefill) && hasFailure(decode)); round++) {
            for (TwoPools pools : both) {
                decode.write(pools.targetPool, new byte[pools.target.bytes.length]);
                pools.reverse();
            }
        }
        assertThat(List.of(prefill, decode)).allMatch(RemoteTransportTest::hasFailure);
    }

    private static boolean hasFailure(TestNode node) {
        return LongStream.of(node.perNic("failures")).sum() > 0;
    }
}
