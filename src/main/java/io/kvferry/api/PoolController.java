package io.kvferry.api;

import io.kvferry.layout.PoolLayout;
import io.kvferry.transfer.Node;
import io.kvferry.transfer.PoolKeeper;
import io.swagger.v3.oas.annotations.Operation;
import io.swagger.v3.oas.annotations.tags.Tag;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.springframework.http.HttpStatus;
import org.springframework.http.MediaType;
import org.springframework.web.bind.annotation.DeleteMapping;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PutMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.RequestMapping;
import org.springframework.web.bind.annotation.ResponseStatus;
import org.springframework.web.bind.annotation.RestController;

@Tag(name = "pools")
@RestController
@RequestMapping(path = "/v1/pools", produces = MediaType.APPLICATION_JSON_VALUE)
class PoolController {
    record PoolList(List<PoolStatus> pools) {}

    private final Node node;
    private final PoolKeeper keeper;

    PoolController(Node node, PoolKeeper keeper) {
        this.node = node;
        this.keeper = keeper;
    }

    @Operation(summary = "Allocate a zeroed pool")
    @PutMapping("/{name}")
    CompletableFuture<PoolStatus> allocatePool(@PathVariable String name, @RequestBody PoolRequest request) {
        PoolLayout layout = request.toAllocate();
        return keeper.allocate(name, request.origin(), layout).thenApply(PoolStatus::of);
    }

    @Operation(summary = "Inspect a pool")
    @GetMapping("/{name}")
    CompletableFuture<PoolStatus> getPool(@PathVariable String name) {
        return node.pool(name).thenApply(PoolStatus::of);
    }

    @Operation(summary = "List the pools")
    @GetMapping
    CompletableFuture<PoolList> listPools() {
        return node.pools()
                .thenApply(
                        pools -> new PoolList(pools.stream().map(PoolStatus::of).toList()));
    }

    @Operation(summary = "Free an allocated pool that has no offers or pulls")
    @DeleteMapping("/{name}")
    @ResponseStatus(HttpStatus.NO_CONTENT)
    CompletableFuture<Void> freePool(@PathVariable String name) {
        return keeper.free(name);
    }
}
