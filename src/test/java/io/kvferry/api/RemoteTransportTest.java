package io.kvferry.api;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;

import io.kvferry.fabric.TeardownTrial;
import io.kvferry.path.FrozenTargetTrial;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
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
    void whenALinkGoesDownTheOtherRailCarriesBothPaths() throws IOException, InterruptedException {
        assertThat(decode.get("/v1/node").text("/fabric/provider")).isEqualTo("verbs");
        List<TwoPools> both = List.of(largePools(Fragment.LARGE), largePools(Fragment.SMALL));
        both.forEach(TwoPools::reverse);

        long sendFailures = failuresOnRail1(prefill);
        long readFailures = failuresOnRail1(decode);
        inGuest("ip link set rail1 down");

        // Until each path has met the dead link, or the test times out.
        while (failuresOnRail1(prefill) == sendFailures || failuresOnRail1(decode) == readFailures) {
            for (TwoPools pools : both) {
                decode.write(pools.targetPool, new byte[pools.target.bytes.length]);
                pools.reverse();
            }
        }
        assertThat(both.getFirst().reverse().text("/path")).isEqualTo("direct");
    }

    @Test
    @EnabledIfEnvironmentVariable(named = GUEST_SHELL, matches = ".+", disabledReason = "it needs a shell on the host")
    void aFrozenTargetOutlivesItsSendersEndpoints() throws IOException, InterruptedException {
        assertThat(inGuest(FrozenTargetTrial.class)).contains("no answer for 2 s", FrozenTargetTrial.PASSED);
    }

    @Test
    @EnabledIfEnvironmentVariable(named = GUEST_SHELL, matches = ".+", disabledReason = "it needs a shell on the host")
    void eitherEndMayCloseInMidMessage() throws IOException, InterruptedException {
        assertThat(inGuest(TeardownTrial.class)).contains(TeardownTrial.PASSED);
    }

    private static String inGuest(Class<?> trial) throws IOException, InterruptedException {
        Path options = Path.of("target/guest-options").toAbsolutePath();
        Files.writeString(
                options,
                "-XX:TieredStopAtLevel=1 -XX:-UsePerfData -Djna.tmpdir=/run --enable-native-access=ALL-UNNAMED -cp '%s'"
                        .formatted(System.getProperty("java.class.path")));

        return inGuest("KVFERRY_FABRIC_LIBRARY='%s' '%s/bin/java' '@%s' %s"
                .formatted(
                        System.getenv("KVFERRY_FABRIC_LIBRARY"),
                        System.getProperty("java.home"),
                        options,
                        trial.getName()));
    }

    /** Returns what the guest's console showed until the command ended. */
    private static String inGuest(String command) throws IOException, InterruptedException {
        Path console = Path.of(System.getenv("KVFERRY_TEST_GUEST_CONSOLE"));
        int start = Files.readString(console, ISO_8859_1).length();
        Files.writeString(Path.of(System.getenv(GUEST_SHELL)), command + "; echo ENDED WITH $?\n");
        String output = "";
        while (!output.matches("(?s).*ENDED WITH \\d.*")) {
            Thread.sleep(100);
            output = Files.readString(console, ISO_8859_1).substring(start);
        }
        assertThat(output).contains("ENDED WITH 0");
        return output;
    }

    private static long failuresOnRail1(TestNode node) {
        return node.perNic("failures")[1];
    }
}
