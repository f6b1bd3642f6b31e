package io.kvferry.api;

import static java.util.Objects.requireNonNullElse;

import io.kvferry.peer.Trace;
import io.kvferry.transfer.BlockSpec;
import io.kvferry.transfer.Node;
import io.kvferry.transfer.OfferSpec;
import io.kvferry.transfer.OfferStatus;
import io.swagger.v3.oas.annotations.Operation;
import io.swagger.v3.oas.annotations.media.Schema;
import io.swagger.v3.oas.annotations.tags.Tag;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;
import org.springframework.http.MediaType;
import org.springframework.web.bind.annotation.DeleteMapping;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PatchMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PutMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.RequestHeader;
import org.springframework.web.bind.annotation.RequestMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;
import reactor.core.publisher.Mono;

@Tag(name = "prefill")
@RestController
@RequestMapping(path = "/v1/prefill/offers/{id}", produces = MediaType.APPLICATION_JSON_VALUE)
class PrefillController {
    static final int DEFAULT_LEASE_MS = 30_000;

    private static final String TOKENS = "The end of the range; by default all that the blocks hold";
    private static final String READY_LAYERS = "The layers with ids below this are ready; by default all";
    private static final String READY_TOKENS = "Those layers hold the tokens below this; by default all";

    @SuppressWarnings("ArrayRecordComponent") // Boxing a long request's ids would delay its first byte.
    record OfferRequest(
            @Required String pool,
            int @Nullable [] blocks,
            @Schema(defaultValue = "0") @Nullable Integer firstToken,
            @Schema(description = TOKENS) @Nullable Integer tokens,
            @Nullable Map<String, OfferedBlocks> groups,

            @Schema(defaultValue = "" + DEFAULT_LEASE_MS) @Nullable
            Integer leaseMs,

            @Schema(defaultValue = "true") @Nullable Boolean complete,
            @Schema(description = READY_LAYERS) @Nullable Integer readyLayers,
            @Schema(description = READY_TOKENS) @Nullable Integer readyTokens) {
        OfferSpec toSpec(@Nullable String traceparent) {
            OfferSpec.Growth start = new OfferSpec.Growth(
                    Fields.blocks(groups, OfferedBlocks::toSpec, blocks, firstToken),
                    tokens,
                    readyLayers,
                    readyTokens,
                    requireNonNullElse(complete, true));
            return new OfferSpec(pool, start, requireNonNullElse(leaseMs, DEFAULT_LEASE_MS), Trace.parse(traceparent));
        }
    }

    @SuppressWarnings("ArrayRecordComponent")
    record OfferedBlocks(
            @Required int[] blocks,
            @Nullable Integer firstToken,

            @Schema(description = "By default the offer's") @Nullable
            Integer tokens) {
        BlockSpec toSpec() {
            return new BlockSpec(blocks, firstToken, tokens);
        }
    }

    @SuppressWarnings("ArrayRecordComponent")
    record GrowthRequest(
            @Schema(description = "All blocks so far") int @Nullable [] blocks,

            @Schema(description = "Only with the first blocks") @Nullable
            Integer firstToken,

            @Schema(description = TOKENS) @Nullable Integer tokens,

            @Schema(description = "Those that change") @Nullable
            Map<String, OfferedBlocks> groups,

            @Schema(description = READY_LAYERS) @Nullable Integer readyLayers,
            @Schema(description = READY_TOKENS) @Nullable Integer readyTokens,
            @Schema(defaultValue = "false") @Nullable Boolean complete) {
        OfferSpec.Growth toGrowth() {
            return new OfferSpec.Growth(
                    groups == null && blocks == null && firstToken == null
                            ? Map.of()
                            : Fields.blocks(groups, OfferedBlocks::toSpec, blocks, firstToken),
                    tokens,
                    readyLayers,
                    readyTokens,
                    requireNonNullElse(complete, false));
        }
    }

    private final Node node;

    PrefillController(Node node) {
        this.node = node;
    }

    @Operation(summary = "Offer a request's blocks under a lease")
    @PutMapping
    Mono<OfferStatus> putOffer(
            @PathVariable String id,
            @RequestBody Mono<OfferRequest> body,
            @RequestHeader(required = false) @Nullable String traceparent,
            @RequestParam(name = "wait_ms", defaultValue = "0") int waitMs) {
        return Bodies.consume(body, request -> node.offer(id, request.toSpec(traceparent), waitMs));
    }

    @Operation(summary = "Add to an incomplete offer, mark more of it ready, or complete it")
    @PatchMapping
    Mono<OfferStatus> growOffer(
            @PathVariable String id,
            @RequestBody Mono<GrowthRequest> body,
            @RequestParam(name = "wait_ms", defaultValue = "0") int waitMs) {
        return Bodies.consume(body, request -> node.growOffer(id, request.toGrowth(), waitMs));
    }

    @Operation(summary = "Inspect an offer")
    @GetMapping
    CompletableFuture<OfferStatus> getOffer(
            @PathVariable String id, @RequestParam(name = "wait_ms", defaultValue = "0") int waitMs) {
        return node.offerStatus(id, waitMs);
    }

    @Operation(summary = "Cancel an offer")
    @DeleteMapping
    CompletableFuture<OfferStatus> cancelOffer(
            @PathVariable String id, @RequestParam(name = "wait_ms", defaultValue = "0") int waitMs) {
        return node.cancelOffer(id, waitMs);
    }
}
