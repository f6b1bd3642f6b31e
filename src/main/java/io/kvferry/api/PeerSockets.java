package io.kvferry.api;

import io.kvferry.peer.Wire;
import io.kvferry.transfer.Node;
import io.netty.buffer.Unpooled;
import io.netty.handler.codec.http.websocketx.BinaryWebSocketFrame;
import io.swagger.v3.oas.annotations.Hidden;
import java.time.Duration;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.http.server.reactive.ServerHttpResponseDecorator;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.server.ServerWebExchange;
import reactor.core.publisher.Mono;
import reactor.core.publisher.Sinks;
import reactor.netty.Connection;
import reactor.netty.http.client.HttpClient;
import reactor.netty.http.client.WebsocketClientSpec;
import reactor.netty.http.server.HttpServerResponse;
import reactor.netty.http.server.WebsocketServerSpec;
import reactor.netty.http.websocket.WebsocketInbound;
import reactor.netty.http.websocket.WebsocketOutbound;
import reactor.netty.resources.LoopResources;

/** Carries the peer protocol over a WebSocket on the REST port. */
@Hidden
@RestController
class PeerSockets {
    static final String PATH = "/v1/peer";

    private final Node node;

    PeerSockets(Node node) {
        this.node = node;
    }

    @GetMapping(
            path = PATH,
            headers = {"Upgrade=websocket", "Connection=upgrade", "Sec-WebSocket-Key", "Sec-WebSocket-Version=13"})
    Mono<Void> accept(ServerWebExchange exchange) {
        HttpServerResponse response = ServerHttpResponseDecorator.getNativeResponse(exchange.getResponse());
        WebsocketServerSpec spec = WebsocketServerSpec.builder()
                .maxFramePayloadLength(Wire.MAX_FRAME_BYTES)
                .build();
        return exchange.getResponse().setComplete().then(Mono.defer(() -> response.sendWebsocket(this::serve, spec)));
    }

    private Mono<Void> serve(WebsocketInbound in, WebsocketOutbound out) {
        Sinks.Empty<Void> ended = Sinks.empty();
        node.accept(listener -> {
            SocketWire wire = new SocketWire(listener);
            wire.watch(wire.run(in, out).doFinally(_ -> ended.tryEmitEmpty()));
            return wire;
        });
        return ended.asMono();
    }

    static Wire.Dialer dialer(LoopResources eventLoops) {
        HttpClient.WebsocketSender client = HttpClient.newConnection()
                .runOn(eventLoops)
                .websocket(WebsocketClientSpec.builder()
                        .maxFramePayloadLength(Wire.MAX_FRAME_BYTES)
                        .build());
        return (peer, listener) -> {
            SocketWire wire = new SocketWire(listener);
            wire.watch(client.uri("ws://" + peer.authority() + PATH)
                    .handle(wire::run)
                    .then());
            return wire;
        };
    }

    private static final class SocketWire implements Wire {
        /** A frozen peer never takes the last frames, and must not keep its socket. */
        private static final Duration LINGER = Duration.ofSeconds(1);

        private final Sinks.Many<byte[]> frames = Sinks.many().unicast().onBackpressureBuffer();
        private final Sinks.Empty<Void> closed = Sinks.empty();
        private final Listener listener;

        SocketWire(Listener listener) {
            this.listener = listener;
        }

        Mono<Void> run(WebsocketInbound in, WebsocketOutbound out) {
            Mono<Void> sending = out.sendObject(
                            frames.asFlux().map(frame -> new BinaryWebSocketFrame(Unpooled.wrappedBuffer(frame))))
                    .then();
            Mono<Void> receiving = in.aggregateFrames(MAX_FRAME_BYTES)
                    .receive()
                    .asByteArray()
                    .doOnNext(listener::onFrame)
                    .then();
            return Mono.firstWithSignal(sending, receiving).doFinally(_ -> in.withConnection(Connection::dispose));
        }

        void watch(Mono<Void> session) {
            session.takeUntilOther(closed.asMono().then(Mono.delay(LINGER)))
                    .subscribe(
                            null,
                            error -> listener.onClosed(String.valueOf(NestedExceptionUtils.getMostSpecificCause(error)
                                    .getMessage())),
                            () -> listener.onClosed("the connection closed"));
        }

        @Override
        public void send(byte[] frame) {
            frames.tryEmitNext(frame);
        }

        @Override
        public void close() {
            frames.tryEmitComplete();
            closed.tryEmitEmpty();
        }
    }
}
