package io.kvferry.api;

import io.kvferry.peer.ClusterKey;
import io.kvferry.pool.Code;
import io.kvferry.pool.Problem;
import io.kvferry.transfer.Failure;
import io.kvferry.transfer.Node;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutionException;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import tools.jackson.databind.json.JsonMapper;

/**
 * REST's calls about offers, pulls and events, without HTTP, which costs more than a small transfer does. A call is a
 * line of JSON and then its body, if it has one. Bodies, answers and codes are REST's.
 */
record LineCalls(Node node, ClusterKey key, JsonMapper json, Consumer<Code> onRefusal) {
    /** @param call a method and a noun, like "PUT offer" */
    record Head(
            @Required String call,
            @Required String token,
            @Required String id,
            @Nullable String traceparent,
            @Nullable String after,
            @Nullable Integer waitMs) {}

    /** Blocks until there is an answer. A refusal is an object with a {@code refusal}. */
    byte[] answer(byte[] packet) throws InterruptedException {
        long arrivedAtNs = System.nanoTime();
        try {
            int bodyStart = 0;
            while (bodyStart < packet.length && packet[bodyStart] != '\n') {
                bodyStart++;
            }
            Head head = read(packet, 0, bodyStart, Head.class);
            if (key.isSecret() && !key.isToken(head.token())) {
                throw new Problem(Code.UNAUTHORIZED, "this is not the node's token");
            }
            return json.writeValueAsBytes(await(carryOut(head, packet, bodyStart, arrivedAtNs)));
        } catch (RuntimeException e) {
            Problem problem = JsonProblems.ofMessage(e);
            onRefusal.accept(problem.code());
            return json.writeValueAsBytes(Map.of("refusal", new Failure(problem.code(), problem.detail())));
        }
    }

    private static Object await(CompletableFuture<?> call) throws InterruptedException {
        try {
            return call.get();
        } catch (ExecutionException e) {
            throw new CompletionException(e.getCause());
        } finally {
            call.cancel(false); // An interrupted wait gives up its place.
        }
    }

    private CompletableFuture<?> carryOut(Head head, byte[] packet, int bodyStart, long arrivedAtNs) {
        String id = head.id();
        int waitMs = Objects.requireNonNullElse(head.waitMs(), 0);
        int end = packet.length;
        return switch (head.call()) {
            case "PUT offer" ->
                node.offer(
                        id,
                        read(packet, bodyStart, end, PrefillController.OfferRequest.class)
                                .toSpec(head.traceparent()),
                        waitMs);
            case "PATCH offer" ->
                node.growOffer(
                        id,
                        read(packet, bodyStart, end, PrefillController.GrowthRequest.class)
                                .toGrowth(),
                        waitMs);
            case "GET offer" -> node.offerStatus(id, waitMs);
            case "DELETE offer" -> node.cancelOffer(id, waitMs);
            case "PUT pull" ->
                node.pull(
                        id,
                        read(packet, bodyStart, end, DecodeController.PullRequest.class)
                                .toSpec(arrivedAtNs, head.traceparent()),
                        waitMs);
            case "GET pull" -> node.pullStatus(id, waitMs);
            case "DELETE pull" -> node.cancelPull(id, waitMs);
            case "GET events" -> node.events(id, NodeController.orNull(head.after()), waitMs);
            default ->
                throw new Problem(Code.INVALID_REQUEST, "a call is like 'PUT offer', 'GET pull' or 'GET events'");
        };
    }

    private <T> T read(byte[] packet, int start, int end, Class<T> type) {
        T value = json.readValue(packet, start, end - start, type);
        Problem.require(value != null, "a call's head and its body must be objects");
        return value;
    }
}
