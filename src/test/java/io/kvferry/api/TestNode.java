package io.kvferry.api;

import static org.assertj.core.api.Assertions.assertThat;

import io.kvferry.layout.DensePool;
import java.io.IOException;
import java.net.Socket;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse;
import java.net.http.HttpResponse.BodyHandlers;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import javax.net.ssl.SNIHostName;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLParameters;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.json.JsonMapper;

/** A whole node, as a rule in this JVM, and the calls that tests make to it. */
public final class TestNode implements AutoCloseable {
    static final JsonMapper JSON = new JsonMapper();
    static final String WAIT = "?wait_ms=60000";
    /** A folder with no /sys or /proc, so that this host's own devices and kernel make no difference. */
    private static final Path EMPTY_HOST = Path.of("target").toAbsolutePath();

    private static final HttpClient HTTP =
            HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

    record Answer(HttpResponse<byte[]> response) {
        int status() {
            return response.statusCode();
        }

        JsonNode json() {
            return JSON.readTree(response.body());
        }

        String text(String pointer) {
            return json().at(pointer).asString();
        }

        String state() {
            assertThat(status()).as("%s", json()).isEqualTo(200);
            return text("/state");
        }

        void assertProblem(int status, String code, String detail) {
            assertThat(status() + " " + text("/code")).as("%s", json()).isEqualTo(status + " " + code);
            assertThat(text("/detail")).contains(detail).doesNotContain("io.kvferry", "java.", "`");
            assertThat(response.headers().firstValue("Content-Type")).contains("application/problem+json");
        }

        void assertFailed(String code, String detail) {
            assertThat(state() + " " + text("/error/code")).as("%s", json()).isEqualTo("failed " + code);
            assertThat(text("/error/detail")).contains(detail).doesNotContain("kvf1");
        }
    }

    private static final class Shared {
        // Unequal, so that lanes do not pair off one to one.
        static final TestNode PREFILL = new TestNode("--kvferry.fabric.endpoints=2");
        static final TestNode DECODE = new TestNode("--kvferry.fabric.endpoints=3");
    }

    private final Optional<Server> server;
    private final URI url;
    private final List<String> headers = new ArrayList<>();
    private String memory = "host";
    private HttpClient http = HTTP;

    TestNode(String... properties) {
        Map<String, String> all = new HashMap<>(Map.of(
                "--kvferry.fabric.provider",
                "tcp",
                "--logging.level.io.kvferry",
                "error",
                "--server.port",
                "0",
                "--kvferry.drain-timeout",
                "0s",
                "--kvferry.warm-up",
                "false"));
        Stream.of(properties).map(property -> property.split("=", 2)).forEach(pair -> all.put(pair[0], pair[1]));
        server = Optional.of(
                Server.start(all.entrySet().stream().map(Object::toString).toArray(String[]::new)));
        url = server.get().url();
    }

    /** A node that someone else runs. */
    TestNode(URI url) {
        this.url = url;
        server = Optional.empty();
    }

    static TestNode onEfa(String... properties) {
        return new TestNode(Stream.concat(
                        Stream.of("--kvferry.fabric.provider=efa", "--kvferry.host-root=" + EMPTY_HOST),
                        Stream.of(properties))
                .toArray(String[]::new));
    }

    public static TestNode prefill() {
        return Shared.PREFILL;
    }

    public static TestNode decode() {
        return Shared.DECODE;
    }

    static String newId() {
        return UUID.randomUUID().toString();
    }

    /** Waits for as long as the test's own timeout allows. */
    static void eventually(BooleanSupplier condition) {
        while (!condition.getAsBoolean()) {
            assertThat(Thread.interrupted()).isFalse();
            LockSupport.parkNanos(5_000_000);
        }
    }

    public URI url() {
        return url;
    }

    <T> T part(Class<T> type) {
        return server.orElseThrow().part(type);
    }

    /** The series whose names start with kvferry_, each as Prometheus writes it, with its labels. */
    Map<String, Double> metrics() {
        return new String(get("/actuator/prometheus").response().body(), StandardCharsets.UTF_8)
                .lines()
                .filter(line -> line.startsWith("kvferry_"))
                .collect(Collectors.toMap(
                        line -> line.substring(0, line.lastIndexOf(' ')),
                        line -> Double.valueOf(line.substring(line.lastIndexOf(' ')))));
    }

    /** Of the liveness and the readiness probe. */
    List<Integer> probes() {
        return List.of(
                get("/actuator/health/liveness").status(),
                get("/actuator/health/readiness").status());
    }

    TestNode loadingInto(String where) {
        memory = where;
        return this;
    }

    /** One of the counters in /v1/node, for each NIC. */
    long[] perNic(String counter) {
        return get("/v1/node")
                .json()
                .at("/fabric/nics")
                .valueStream()
                .mapToLong(nic -> nic.get(counter).asLong())
                .toArray();
    }

    /** The certificate may have this name in place of the node's address. */
    TestNode callingOverTls(SSLContext context, String certificateName) {
        SSLParameters parameters = new SSLParameters();
        parameters.setServerNames(List.of(new SNIHostName(certificateName)));
        http = HttpClient.newBuilder()
                .version(HttpClient.Version.HTTP_1_1)
                .sslContext(context)
                .sslParameters(parameters)
                .build();
        return this;
    }

    TestNode sendingToken(String token) {
        headers.addAll(List.of("Authorization", "Bearer " + token));
        return this;
    }

    /** The body is bytes, JSON text, something to write as JSON, or null. Headers are names and values in turn. */
    Answer call(String method, String path, Object body, String... moreHeaders) {
        byte[] bytes = switch (body) {
            case null -> new byte[0];
            case byte[] raw -> raw;
            case String text -> text.getBytes(StandardCharsets.UTF_8);
            default -> JSON.writeValueAsBytes(body);
        };
        HttpRequest.Builder request = HttpRequest.newBuilder(url.resolve(path))
                .method(method, BodyPublishers.ofByteArray(bytes))
                .header("Content-Type", "application/json");
        List<String> all =
                Stream.concat(headers.stream(), Stream.of(moreHeaders)).toList();
        for (int i = 0; i < all.size(); i += 2) {
            request.setHeader(all.get(i), all.get(i + 1));
        }
        try {
            return new Answer(http.send(request.build(), BodyHandlers.ofByteArray()));
        } catch (IOException | InterruptedException e) {
            throw new AssertionError(e);
        }
    }

    /** For what an HTTP client would refuse to send. Returns the whole response. */
    String sendRaw(String request, String... rawHeaders) {
        try (Socket socket = open(request, rawHeaders)) {
            return new String(socket.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
        } catch (IOException e) {
            throw new AssertionError(e);
        }
    }

    Socket open(String request, String... rawHeaders) throws IOException {
        Socket socket = new Socket(url.getHost(), url.getPort());
        String text = request + " HTTP/1.1\r\n" + String.join("\r\n", rawHeaders) + "\r\nConnection: close\r\n\r\n";
        socket.getOutputStream().write(text.getBytes(StandardCharsets.UTF_8));
        return socket;
    }

    Answer get(String path) {
        return call("GET", path, null);
    }

    Answer delete(String path) {
        return call("DELETE", path, null);
    }

    Answer offer(String id, Object body) {
        return call("PUT", "/v1/prefill/offers/" + id, body);
    }

    Answer pull(String id, Object body) {
        return call("PUT", "/v1/decode/pulls/" + id, body);
    }

    /** Makes an offer under a new id, and returns its source. */
    String sourceOf(Object offer) {
        Answer answer = offer(newId(), offer);
        assertThat(answer.status()).as("%s", answer.json()).isEqualTo(200);
        return answer.text("/source");
    }

    Answer pullToEnd(Object body) {
        return pull(newId() + WAIT, body);
    }

    static String offerPath(String source) {
        return "/v1/prefill/offers" + source.substring(source.indexOf('/'));
    }

    static Map<String, Object> describe(DensePool pool) {
        return Map.of(
                "blocks", pool.blocks,
                "model", pool.format.model(),
                "layout",
                        Map.of(
                                "layers", pool.format.layers(),
                                "kv_heads", pool.format.kvHeads(),
                                "parts", pool.format.parts(),
                                "dtype", pool.format.dtype(),
                                "cell_bytes", pool.format.cellBytes(),
                                "block_tokens", pool.blockTokens,
                                "order", pool.order),
                "shard",
                        Map.of(
                                "first_layer", pool.shard.layerIds().getFirst(),
                                "layers", pool.shard.layerIds().size(),
                                "first_head", pool.shard.firstHead(),
                                "heads", pool.shard.heads()));
    }

    /** Returns the new pool's address. */
    String allocate(Map<String, Object> body) {
        Answer allocated = call("PUT", "/v1/pools/" + newId(), TwoPools.with(body, "memory", memory));
        assertThat(allocated.status()).as("%s", allocated.json()).isEqualTo(200);
        return allocated.text("/address");
    }

    /** Allocates a copy of the pool, and returns its address. */
    String load(DensePool pool) {
        String address = allocate(describe(pool));
        write(address, pool.bytes);
        return address;
    }

    void write(String pool, byte[] bytes) {
        assertThat(call("PUT", "/v1/pools/" + pool + "/bytes", bytes).status()).isEqualTo(204);
    }

    void write(String pool, String group, byte[] bytes) {
        assertThat(call("PUT", "/v1/pools/" + pool + "/bytes?group=" + group, bytes)
                        .status())
                .isEqualTo(204);
    }

    byte[] bytesOf(String pool) {
        return get("/v1/pools/" + pool + "/bytes").response().body();
    }

    byte[] bytesOf(String pool, String group) {
        return get("/v1/pools/" + pool + "/bytes?group=" + group).response().body();
    }

    @Override
    public void close() {
        server.ifPresent(Server::close);
    }
}
