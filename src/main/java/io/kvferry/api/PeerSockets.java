package io.kvferry.api;

import io.kvferry.peer.Wire;
import io.kvferry.transfer.Node;
import io.swagger.v3.oas.annotations.Hidden;
import java.net.InetSocketAddress;
import org.springframework.http.server.reactive.ServerHttpResponseDecorator;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.server.ServerWebExchange;
import reactor.core.publisher.Mono;
import reactor.core.publisher.Sinks;
import reactor.netty.http.server.HttpServerResponse;
import reactor.netty.http.server.WebsocketServerSpec;
import reactor.netty.http.websocket.WebsocketInbound;
import reactor.netty.http.websocket.WebsocketOutbound;

/** Takes peers' WebSockets on the REST port. */
@Hidden
@RestController
class PeerSockets {
    static final String PATH = "/v1/peer";
    static final String PASS = "KVFerry-Pass";

    private final Node node;

    PeerSockets(Node node) {
        this.node = node;
    }

    @GetMapping(
            path = PATH,
            headers = {"Upgrade=websocket", "Connection=upgrade", "Sec-WebSocket-Key", "Sec-WebSocket-Version=13"})
    Mono<Void> accept(ServerWebExchange exchange) {
        HttpServerResponse response = ServerHttpResponseDecorator.getNativeResponse(exchange.getResponse());
        String caller = exchange.getRequest().getRemoteAddress() instanceof InetSocketAddress from
                ? from.getHostString()
                : "an unknown address";
        return exchange.getResponse().setComplete().then(Mono.defer(() -> upgrade(caller, response)));
    }

    Mono<Void> upgrade(String caller, HttpServerResponse response) {
        WebsocketServerSpec spec = WebsocketServerSpec.builder()
                .maxFramePayloadLength(Wire.MAX_FRAME_BYTES)
                .build();
        return response.sendWebsocket((in, out) -> serve(caller, in, out), spec);
    }

    private Mono<Void> serve(String caller, WebsocketInbound in, WebsocketOutbound out) {
        Sinks.Empty<Void> ended = Sinks.empty();
        node.accept(caller, listener -> {
            SocketWire wire = new SocketWire(listener);
            wire.watch(wire.run(in, out).doFinally(_ -> ended.tryEmitEmpty()));
            return wire;
        });
        return ended.asMono();
    }
}
