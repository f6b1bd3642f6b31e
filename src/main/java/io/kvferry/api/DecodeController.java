package io.kvferry.api;

import static java.util.Objects.requireNonNullElse;

import io.kvferry.peer.Message.Reader;
import io.kvferry.peer.Trace;
import io.kvferry.transfer.BlockSpec;
import io.kvferry.transfer.Node;
import io.kvferry.transfer.PullSpec;
import io.kvferry.transfer.PullStatus;
import io.kvferry.transfer.Renewal;
import io.swagger.v3.oas.annotations.Operation;
import io.swagger.v3.oas.annotations.media.Schema;
import io.swagger.v3.oas.annotations.tags.Tag;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;
import org.springframework.http.MediaType;
import org.springframework.web.bind.annotation.DeleteMapping;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.PutMapping;
import org.springframework.web.bind.annotation.RequestAttribute;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.RequestHeader;
import org.springframework.web.bind.annotation.RequestMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;
import reactor.core.publisher.Mono;

@Tag(name = "decode")
@RestController
@RequestMapping(path = "/v1/decode", produces = MediaType.APPLICATION_JSON_VALUE)
class DecodeController {
    private static final int DEFAULT_TIMEOUT_MS = 30_000;

    @SuppressWarnings("ArrayRecordComponent") // Boxing a long request's ids would delay its first byte.
    record PullRequest(
            @Required String pool,

            @Schema(description = "None declines the offers")
            int @Nullable [] blocks,

            @Nullable Map<String, PulledBlocks> groups,
            @Required List<String> sources,
            @Schema(defaultValue = "0") @Nullable Integer firstToken,

            @Schema(defaultValue = "" + DEFAULT_TIMEOUT_MS) @Nullable
            Integer timeoutMs,

            @Nullable ReaderRequest reader) {
        PullSpec toSpec(long arrivedAtNs, @Nullable String traceparent) {
            ReaderRequest own = requireNonNullElse(reader, new ReaderRequest(null, null));
            return new PullSpec(
                    pool,
                    Fields.blocks(groups, PulledBlocks::toSpec, blocks, firstToken),
                    sources,
                    requireNonNullElse(timeoutMs, DEFAULT_TIMEOUT_MS),
                    new Reader(requireNonNullElse(own.index(), 0), requireNonNullElse(own.count(), 1)),
                    arrivedAtNs,
                    Trace.parse(traceparent));
        }
    }

    @SuppressWarnings("ArrayRecordComponent")
    record PulledBlocks(
            @Schema(description = "None leaves the group out") @Required
            int[] blocks,

            @Schema(defaultValue = "0") @Nullable Integer firstToken) {
        BlockSpec toSpec() {
            return new BlockSpec(blocks, firstToken, null);
        }
    }

    record ReaderRequest(
            @Schema(defaultValue = "0") @Nullable Integer index,
            @Schema(defaultValue = "1") @Nullable Integer count) {}

    record RenewalRequest(
            @Required List<String> sources,

            @Schema(defaultValue = "" + PrefillController.DEFAULT_LEASE_MS) @Nullable
            Integer leaseMs) {}

    record RenewalList(List<Renewal> renewals) {}

    private final Node node;

    DecodeController(Node node) {
        this.node = node;
    }

    @Operation(summary = "Fill blocks from offers")
    @PutMapping("/pulls/{id}")
    Mono<PullStatus> putPull(
            @PathVariable String id,
            @RequestBody Mono<PullRequest> body,
            @RequestAttribute(ArrivalFilter.ARRIVED_AT_NS) long arrivedAtNs,
            @RequestHeader(required = false) @Nullable String traceparent,
            @RequestParam(name = "wait_ms", defaultValue = "0") int waitMs) {
        return Bodies.consume(body, request -> node.pull(id, request.toSpec(arrivedAtNs, traceparent), waitMs));
    }

    @Operation(summary = "Inspect a pull")
    @GetMapping("/pulls/{id}")
    CompletableFuture<PullStatus> getPull(
            @PathVariable String id, @RequestParam(name = "wait_ms", defaultValue = "0") int waitMs) {
        return node.pullStatus(id, waitMs);
    }

    @Operation(summary = "Cancel a pull, which stays running until no more bytes can land")
    @DeleteMapping("/pulls/{id}")
    CompletableFuture<PullStatus> cancelPull(
            @PathVariable String id, @RequestParam(name = "wait_ms", defaultValue = "0") int waitMs) {
        return node.cancelPull(id, waitMs);
    }

    @Operation(summary = "Extend offers' leases while their request queues")
    @PostMapping("/renewals")
    CompletableFuture<RenewalList> renewLeases(@RequestBody RenewalRequest request) {
        return node.renew(request.sources(), requireNonNullElse(request.leaseMs(), PrefillController.DEFAULT_LEASE_MS))
                .thenApply(RenewalList::new);
    }
}
