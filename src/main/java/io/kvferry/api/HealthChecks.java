package io.kvferry.api;

import io.kvferry.fabric.Fabric;
import io.kvferry.path.LaneStatus;
import io.kvferry.path.Pulses;
import io.kvferry.path.Transport;
import io.kvferry.registration.Pairing;
import io.kvferry.registration.Registrar;
import io.kvferry.registration.Setback;
import io.kvferry.registration.Strategy;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.springframework.boot.health.contributor.Health;
import org.springframework.boot.health.contributor.ReactiveHealthIndicator;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import reactor.core.publisher.Mono;

/** What the probes ask. Neither looks at a peer or waits for a progress thread, and neither shows a secret. */
@Configuration(proxyBeanMethods = false)
class HealthChecks {
    /** Peers give this node up after as long. */
    static final Duration STALL = Duration.ofSeconds(10);

    @Bean
    ReactiveHealthIndicator threadsHealthIndicator(Pulses pulses) {
        return () -> Mono.just(pulses.longestSilence()
                .filter(silence -> silence.length().compareTo(STALL) > 0)
                .map(silence -> Health.down()
                        .withDetail("stalled", silence.thread())
                        .withDetail("stalled_ms", silence.length().toMillis()))
                .orElseGet(Health::up)
                .build());
    }

    @Bean
    ReactiveHealthIndicator endpointsHealthIndicator(Transport transport) {
        return () -> {
            Map<String, String> wedges = transport.traffic().wedges();
            return Mono.just((wedges.isEmpty() ? Health.up() : Health.down().withDetail("wedged", wedges)).build());
        };
    }

    /** A node whose every NIC fails its self-test never starts. One NIC that still has an endpoint is enough. */
    @Bean
    ReactiveHealthIndicator fabricHealthIndicator(Fabric fabric, Registrar registrar, Transport transport) {
        return () -> {
            List<LaneStatus> lanes = transport.packed().lanes();
            return Mono.just((lanes.stream().anyMatch(LaneStatus::isUp) ? Health.up() : Health.down())
                    .withDetail("provider", fabric.provider().toString())
                    .withDetail("libfabric", fabric.library().version().toString())
                    .withDetail("nics", nicStates(lanes))
                    .withDetail("registration", strategies(registrar.pairings()))
                    .withDetail("fallbacks", setbacks(registrar))
                    .withDetail("pools_that_fell_back", registrar.counts().fallbacks())
                    .build());
        };
    }

    private static Map<String, String> nicStates(List<LaneStatus> lanes) {
        Map<String, String> states = new TreeMap<>();
        lanes.forEach(lane -> states.putIfAbsent(lane.nic().name(), String.valueOf(lane.outage())));
        lanes.stream()
                .filter(LaneStatus::isUp)
                .forEach(lane -> states.put(lane.nic().name(), "up"));
        return states;
    }

    /** For each kind of memory, the best strategy that moved bytes on one of its NICs. */
    private static Map<String, String> strategies(List<Pairing> pairings) {
        return pairings.stream()
                .collect(Collectors.groupingBy(
                        pairing -> pairing.device().toString(),
                        TreeMap::new,
                        Collectors.flatMapping(
                                pairing -> pairing.proven().stream(),
                                Collectors.collectingAndThen(
                                        Collectors.minBy(Strategy::compareTo),
                                        best -> best.map(Strategy::toString).orElse("none")))));
    }

    private static List<Setback> setbacks(Registrar registrar) {
        return Stream.concat(
                        registrar.unusableNics().stream(),
                        registrar.pairings().stream().flatMap(pairing -> pairing.setbacks().stream()))
                .distinct()
                .toList();
    }
}
