package io.kvferry.api;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.kvferry.peer.Addresses;
import io.kvferry.pool.Code;
import io.kvferry.pool.Problem;
import java.security.MessageDigest;
import java.util.Objects;
import java.util.Set;
import org.springframework.http.HttpHeaders;
import org.springframework.http.server.reactive.ServerHttpRequest;
import org.springframework.stereotype.Component;
import org.springframework.web.server.ServerWebExchange;
import org.springframework.web.server.WebFilter;
import org.springframework.web.server.WebFilterChain;
import reactor.core.publisher.Mono;

/** Admits callers. Loopback alone proves nothing, since any web page can make a browser call it. */
@Component
class AccessFilter implements WebFilter {
    private static final String BEARER = "Bearer ";
    /** Probes have no token, and peers prove theirs in the handshake. */
    private static final Set<String> OPEN_PATHS =
            Set.of("/actuator/health", "/actuator/health/liveness", "/actuator/health/readiness", PeerSockets.PATH);

    private final byte[] token;

    AccessFilter(Settings settings) {
        token = settings.token().getBytes(UTF_8);
    }

    @Override
    public Mono<Void> filter(ServerWebExchange exchange, WebFilterChain chain) {
        ServerHttpRequest request = exchange.getRequest();
        HttpHeaders headers = request.getHeaders();
        String origin = headers.getOrigin();
        if (origin != null && !origin.equals("http://" + headers.getFirst(HttpHeaders.HOST))) {
            return refuse(Code.FORBIDDEN, "requests from another Origin are refused");
        }
        if (token.length == 0) {
            return Addresses.isLoopback(Objects.toString(request.getURI().getHost(), ""))
                    ? chain.filter(exchange)
                    : refuse(Code.FORBIDDEN, "a node without a token serves only a loopback Host, such as 127.0.0.1");
        }
        return OPEN_PATHS.contains(request.getPath().value()) || hasToken(headers)
                ? chain.filter(exchange)
                : refuse(Code.UNAUTHORIZED, "send this node's token as 'Authorization: Bearer <token>'");
    }

    private boolean hasToken(HttpHeaders headers) {
        String given = Objects.toString(headers.getFirst(HttpHeaders.AUTHORIZATION), "");
        return given.regionMatches(true, 0, BEARER, 0, BEARER.length())
                && MessageDigest.isEqual(token, given.substring(BEARER.length()).getBytes(UTF_8));
    }

    private static Mono<Void> refuse(Code code, String detail) {
        return Mono.error(new Problem(code, detail));
    }
}
