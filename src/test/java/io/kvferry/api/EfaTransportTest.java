package io.kvferry.api;

import static org.assertj.core.api.Assertions.assertThat;

import io.kvferry.fabric.EfaDouble;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.CsvSource;

/** The transport tests on the double of efa. */
@Tag("doubles")
@ParameterizedClass
@CsvSource({"efa-direct, host, host", "efa, host, host", "efa-direct, cuda:0, rocm:1", "efa, rocm:0, cuda:1"})
class EfaTransportTest extends TransportTest {
    private static final Map<String, List<TestNode>> nodesByFabric = new HashMap<>();
    private static long regionsBefore;

    private final String fabric;

    EfaTransportTest(String fabric, String sourceMemory, String targetMemory) {
        super(
                nodesOn(fabric).getFirst().loadingInto(sourceMemory),
                nodesOn(fabric).getLast().loadingInto(targetMemory),
                Scale.SMALL);
        this.fabric = fabric;
    }

    private static List<TestNode> nodesOn(String fabric) {
        return nodesByFabric.computeIfAbsent(fabric, _ -> {
            EfaDouble efa = new EfaDouble();
            efa.set("direct", fabric.equals("efa-direct") ? 1 : 0);
            List<TestNode> nodes = List.of(TestNode.onEfa(), TestNode.onEfa());
            efa.reset();
            return nodes;
        });
    }

    @BeforeAll
    static void countRegions() {
        regionsBefore = new EfaDouble().count("regions");
    }

    /** The double ends the process if a NIC closes with anything left on it. */
    @AfterAll
    static void everythingIsLetGo() {
        nodesByFabric.values().forEach(nodes -> nodes.reversed().forEach(TestNode::close));
        assertThat(new EfaDouble().count("regions")).isEqualTo(regionsBefore);
    }

    @Test
    void theBestFabricThatIsOfferedIsUsed() {
        assertThat(decode.get("/v1/node").text("/fabric/nics/0/direct_fabric")).isEqualTo(fabric);
    }
}
