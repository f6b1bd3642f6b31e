package io.kvferry.api;

import org.springframework.core.Ordered;
import org.springframework.core.annotation.Order;
import org.springframework.stereotype.Component;
import org.springframework.web.server.ServerWebExchange;
import org.springframework.web.server.WebFilter;
import org.springframework.web.server.WebFilterChain;
import reactor.core.publisher.Mono;

/** Notes when a call arrived, before its body is read: with a long block list, that is much of the wait. */
@Component
@Order(Ordered.HIGHEST_PRECEDENCE)
class ArrivalFilter implements WebFilter {
    static final String ARRIVED_AT_NS = "kvferry.arrivedAtNs";

    @Override
    public Mono<Void> filter(ServerWebExchange exchange, WebFilterChain chain) {
        exchange.getAttributes().put(ARRIVED_AT_NS, System.nanoTime());
        return chain.filter(exchange);
    }
}
