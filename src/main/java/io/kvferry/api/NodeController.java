package io.kvferry.api;

import io.kvferry.fabric.Fabric;
import io.kvferry.path.Transport;
import io.kvferry.peer.Peers;
import io.kvferry.registration.Registrar;
import io.kvferry.transfer.Census;
import io.kvferry.transfer.Events;
import io.kvferry.transfer.Load;
import io.kvferry.transfer.Node;
import io.swagger.v3.oas.annotations.Operation;
import io.swagger.v3.oas.annotations.tags.Tag;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

@Tag(name = "node")
@RestController
class NodeController {
    record NodeStatus(
            String id,
            FabricStatus fabric,
            Registrar.Counts registration,
            AttachStatus attach,
            SameHostStatus sameHost,
            Load load,
            List<Peers.PeerStatus> peers) {}

    /** @param uid the user whom an engine should find at the other end of the socket */
    record AttachStatus(String socket, long uid) {}

    /** How many of its neighbours' pools it has mapped, and how many mappings they have of its own. */
    record SameHostStatus(boolean enabled, int borrowed, int lent) {}

    private final Node node;
    private final Fabric fabric;
    private final Registrar registrar;
    private final Transport transport;
    private final AttachServer attachServer;
    private final Supplier<SameHostStatus> sameHost;

    NodeController(
            Node node,
            Fabric fabric,
            Registrar registrar,
            Transport transport,
            AttachServer attachServer,
            Settings settings,
            Borrower borrower,
            Lender lender) {
        this.node = node;
        this.fabric = fabric;
        this.registrar = registrar;
        this.transport = transport;
        this.attachServer = attachServer;
        sameHost = () -> new SameHostStatus(settings.usesSameHost(), borrower.loans(), lender.loans());
    }

    @Operation(summary = "This process's id, its fabric, registrations, load and peers, and where engines attach")
    @GetMapping("/v1/node")
    CompletableFuture<NodeStatus> getNode() {
        return node.census().thenApply(this::statusWith);
    }

    private NodeStatus statusWith(Census census) {
        return new NodeStatus(
                node.id(),
                FabricStatus.of(fabric, registrar, transport),
                registrar.counts(),
                new AttachStatus(attachServer.path().toString(), UnixSocket.ownUid()),
                sameHost.get(),
                census.load(),
                census.peers());
    }

    @Operation(summary = "The final states since a cursor")
    @GetMapping("/v1/events")
    CompletableFuture<Events> getEvents(
            @RequestParam(required = false) @Nullable String pool,
            @RequestParam(required = false) @Nullable String after,
            @RequestParam(name = "wait_ms", defaultValue = "0") int waitMs) {
        return node.events(orNull(pool), orNull(after), waitMs);
    }

    static @Nullable String orNull(@Nullable String parameter) {
        return parameter == null || parameter.isEmpty() ? null : parameter;
    }
}
