package io.kvferry.api;

import static java.util.Objects.requireNonNullElse;

import io.kvferry.transfer.Node;
import io.kvferry.transfer.OfferSpec;
import io.kvferry.transfer.OfferStatus;
import io.swagger.v3.oas.annotations.Operation;
import io.swagger.v3.oas.annotations.media.Schema;
import io.swagger.v3.oas.annotations.tags.Tag;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;
import org.springframework.http.MediaType;
import org.springframework.web.bind.annotation.DeleteMapping;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PatchMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PutMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.RequestMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

@Tag(name = "prefill")
@RestController
@RequestMapping(path = "/v1/prefill/offers/{id}", produces = MediaType.APPLICATION_JSON_VALUE)
class PrefillController {
    static final int DEFAULT_LEASE_MS = 30_000;

    record OfferRequest(
            @Required String pool,
            @Required List<Integer> blocks,
            @Schema(defaultValue = "0") @Nullable Integer firstToken,

            @Schema(description = "The end of the range; by default all that the blocks hold") @Nullable
            Integer tokens,

            @Schema(defaultValue = "" + DEFAULT_LEASE_MS) @Nullable
            Integer leaseMs,

            @Schema(defaultValue = "true") @Nullable Boolean complete) {}

    record GrowthRequest(
            @Schema(description = "All blocks so far") @Nullable
            List<Integer> blocks,

            @Nullable Integer tokens,
            @Schema(defaultValue = "false") @Nullable Boolean complete) {}

    private final Node node;

    PrefillController(Node node) {
        this.node = node;
    }

    @Operation(summary = "Offer a request's blocks under a lease")
    @PutMapping
    CompletableFuture<OfferStatus> putOffer(
            @PathVariable String id,
            @RequestBody OfferRequest request,
            @RequestParam(name = "wait_ms", defaultValue = "0") int waitMs) {
        OfferSpec spec = new OfferSpec(
                request.pool(),
                request.blocks(),
                requireNonNullElse(request.firstToken(), 0),
                request.tokens(),
                requireNonNullElse(request.leaseMs(), DEFAULT_LEASE_MS),
                requireNonNullElse(request.complete(), true));
        return node.offer(id, spec, waitMs);
    }

    @Operation(summary = "Add blocks or tokens to an incomplete offer, or complete it")
    @PatchMapping
    CompletableFuture<OfferStatus> growOffer(
            @PathVariable String id,
            @RequestBody GrowthRequest request,
            @RequestParam(name = "wait_ms", defaultValue = "0") int waitMs) {
        boolean complete = requireNonNullElse(request.complete(), false);
        return node.growOffer(id, new OfferSpec.Growth(request.blocks(), request.tokens(), complete), waitMs);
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
