package io.kvferry.api;

import static io.kvferry.api.TestNode.WAIT;
import static io.kvferry.api.TestNode.newId;
import static org.assertj.core.api.Assertions.assertThat;

import java.nio.charset.Charset;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class BadInputTest {
    private static final TwoPools POOLS = new TwoPools();

    private final TestNode node = POOLS.decode;
    private final String id = newId();

    @AfterEach
    void noByteHasChanged() {
        POOLS.assertNothingElseChanged();
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            {"pool": POOL, "blocks": [1]                        | invalid_json    | line 1
            {"pool": POOL, "blocks": [1],}                      | invalid_json    | line 1
            {"pool": POOL, "blocks": [1]} {}                    | invalid_json    | more after the first value
            {"pool": POOL, "blocks": [1] /* one */}             | invalid_json    | comment
            {"pool": POOL, "blocks": [1], "blocks": [2]}        | invalid_json    | Duplicate
            {"pool": POOL, "blocks": [NaN]}                     | invalid_json    | NaN
            ''                                                  | invalid_json    | must be a JSON object
            null                                                | invalid_json    | must be a JSON object
            [1]                                                 | invalid_request | the body must be an object
            {"blocks": [1]}                                     | invalid_request | pool is required
            {"pool": POOL}                                      | invalid_request | blocks is required
            {"pool": null, "blocks": [1]}                       | invalid_request | pool must not be null
            {"pool": 7, "blocks": [1]}                          | invalid_request | pool must be a string
            {"pool": POOL, "blocks": 1}                         | invalid_request | blocks must be an array
            {"pool": POOL, "blocks": [1, null]}                 | invalid_request | blocks[1] must not be null
            {"pool": POOL, "blocks": [1.5]}                     | invalid_request | blocks[0] must be a whole number
            {"pool": POOL, "blocks": ["1"]}                     | invalid_request | blocks[0] must be a whole number
            {"pool": POOL, "blocks": [""]}                      | invalid_request | blocks[0] must be a whole number
            {"pool": POOL, "blocks": ["null"]}                  | invalid_request | blocks[0] must be a whole number
            {"pool": POOL, "blocks": [[1]]}                     | invalid_request | blocks[0] must be a whole number
            {"pool": POOL, "blocks": ""}                        | invalid_request | blocks must be an array
            {"pool": POOL, "groups": {"kv": null}}              | invalid_request | groups.kv must not be null
            {"pool": POOL, "groups": {"kv": {}}}                | invalid_request | groups.kv.blocks is required
            {"pool": POOL, "groups": {"": {"blocks": [1]}}}     | invalid_request | a group's name must be
            {"pool": POOL, "groups": {"k": {"blocks": [1]}}}    | invalid_request | has no group k; it has [kv]
            {"pool": POOL, "groups": {}}                        | invalid_request | groups lacks [kv]
            {"pool": POOL, "groups": {}, "blocks": [1]}         | invalid_request | go inside each
            {"pool": POOL, "blocks": [1], "ready_layers": 1}    | invalid_request | need "complete": false
            {"pool": POOL, "blocks": [true]}                    | invalid_request | blocks[0] must be a whole number
            {"pool": POOL, "blocks": [4294967297]}              | invalid_request | blocks[0] is too large
            {"pool": POOL, "blocks": [1], "tokens": ""}         | invalid_request | tokens must be a whole number
            {"pool": POOL, "blocks": [1], "complete": 0}        | invalid_request | complete must be true or false
            {"pool": POOL, "blocks": [1], "leaseMs": 5}         | invalid_request | leaseMs is not a known field
            {"pool": POOL, "blocks": []}                        | invalid_blocks  | at least one
            {"pool": POOL, "blocks": [], "tokens": 5, "complete": false} | invalid_blocks | too few blocks
            {"pool": POOL, "blocks": [16]}                      | invalid_blocks  | is 16, but must be from 0 to 15
            {"pool": POOL, "blocks": [-1]}                      | invalid_blocks  | is -1
            {"pool": POOL, "blocks": [3, 1, 3]}                 | invalid_blocks  | block 3 is listed twice
            {"pool": POOL, "blocks": [1], "tokens": 5}          | invalid_blocks  | too few blocks
            {"pool": POOL, "blocks": [1], "first_token": 2}     | invalid_blocks  | multiple of the block size, 4
            {"pool": POOL, "blocks": [1], "first_token": -4}    | invalid_blocks  | first_token is -4
            {"pool": POOL, "blocks": [1], "first_token": 2147483644} | invalid_blocks | first_token is 2147483644
            {"pool": POOL, "blocks": [1], "tokens": 0}          | invalid_range   | tokens is 0
            {"pool": POOL, "blocks": [1], "lease_ms": 0}        | invalid_range   | lease_ms is 0
            """)
    void aBadOfferLeavesNoRecord(String body, String code, String detail) {
        node.offer(id, body.replace("POOL", '"' + POOLS.targetPool + '"')).assertProblem(400, code, detail);

        node.get("/v1/prefill/offers/" + id).assertProblem(404, "not_found", id);
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            blocks      | [0, 0]                   | invalid_blocks  | listed twice
            blocks      | [99]                     | invalid_blocks  | is 99
            sources     | []                       | invalid_range   | the number of sources is 0
            sources     | ["127.0.0.1:1/x"]        | invalid_source  | sources[0] is not of the form
            sources     | [7]                      | invalid_request | sources[0] must be a string
            first_token | 3                        | invalid_blocks  | multiple of the block size
            timeout_ms  | -1                       | invalid_range   | timeout_ms is -1
            reader      | {"index": 2, "count": 2} | invalid_range   | reader.index is 2
            reader      | {"rank": 0}              | invalid_request | reader.rank is not a known field
            """)
    void aBadPullLeavesNoRecord(String field, String value, String code, String detail) {
        node.pull(id + WAIT, POOLS.pullOf(List.of(0), POOLS.offer(List.of(1)), field, TestNode.JSON.readTree(value)))
                .assertProblem(400, code, detail);

        node.get("/v1/decode/pulls/" + id).assertProblem(404, "not_found", id);
    }

    @Test
    void anAlteredSourceIsNeverDialled() {
        String source = POOLS.offer(List.of(1));

        POOLS.pull(List.of(0), source.replace("kvf1~", "kvf1~A")).assertProblem(400, "invalid_source", "signature");
        POOLS.pull(List.of(0), source + "/..").assertProblem(400, "invalid_source", "valid offer id");
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            layout.order      | "LBHN"           | 400 | invalid_layout     | each of L, B, K, H and N once
            layout.order      | "LLHNK"          | 400 | invalid_layout     | order is 'LLHNK'
            layout.layers     | 0                | 400 | invalid_layout     | layers is 0
            layout.cell_bytes | -8               | 400 | invalid_layout     | cell_bytes is -8
            layout.parts      | null             | 400 | invalid_request    | layout.parts must not be null
            layout.cell_bytes | 1073741824       | 422 | out_of_memory      | bytes of host memory are needed
            layout.order      | null             | 400 | invalid_request    | layout.order is required
            layout.views      | []               | 400 | invalid_request    | an order or views
            shard             | {"layer_ids":[1,0]} | 400 | invalid_layout  | must rise, but 0 follows 1
            shard             | {"layer_ids":[3]} | 400 | invalid_layout    | lies outside the model
            groups            | {}               | 400 | invalid_request    | go inside each
            blocks            | null             | 400 | invalid_request    | blocks is required
            blocks            | 0                | 400 | invalid_layout     | blocks is 0
            blocks            | 2000000000       | 400 | invalid_layout     | blocks is 2000000000
            model             | "a\\nb"          | 400 | invalid_layout     | control character
            shard             | {"first_head":4} | 400 | invalid_layout     | lies outside the model
            memory            | "gpu"            | 400 | invalid_request    | memory is 'gpu'
            memory            | "cuda:99"        | 422 | memory_unavailable | GPU
            """)
    void aBadPoolIsNotMade(String field, String value, int status, String code, String detail) {
        Map<String, Object> body = new HashMap<>(TestNode.describe(POOLS.target));
        Map<Object, Object> layout = new HashMap<>((Map<?, ?>) body.get("layout"));
        body.put("layout", layout);
        if (field.startsWith("layout.")) {
            layout.put(field.substring("layout.".length()), TestNode.JSON.readTree(value));
        } else {
            body.put(field, TestNode.JSON.readTree(value));
        }

        node.call("PUT", "/v1/pools/" + id, body).assertProblem(status, code, detail);

        node.get("/v1/pools/" + id).assertProblem(404, "pool_not_found", id);
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            GET    | /v1/pools/POOL/bytes?offset=-1                           | 400 | invalid_range   | offset is -1
            GET    | /v1/pools/POOL/bytes?offset=1&length=9223372036854775807 | 400 | invalid_range   | length
            GET    | /v1/pools/POOL/bytes?offset=x                            | 400 | invalid_request | offset must be
            PUT    | /v1/pools/POOL/bytes?offset=49150                        | 400 | invalid_range   | from 0 to 2
            PUT    | /v1/pools/POOL/bytes?length=2                            | 400 | invalid_range   | the body has 3
            PUT    | /v1/pools/POOL/bytes?ofset=100                           | 400 | invalid_request | ofset is not
            PUT    | /v1/pools/POOL/bytes?offset=                             | 400 | invalid_request | offset must be
            PUT    | /v1/pools/POOL/bytes?offset=1%202                        | 400 | invalid_request | offset must be
            GET    | /v1/pools/k%20v                                          | 400 | invalid_request | name must be
            GET    | /v1/decode/pulls/a?wait_ms=99999999999                   | 400 | invalid_request | is too large
            GET    | /v1/decode/pulls/a%20b                                   | 400 | invalid_request | an id must be
            DELETE | /v1/decode/pulls/a%0Ab                                   | 400 | invalid_request | an id must be
            DELETE | /v1/decode/pulls/a;b                                     | 400 | invalid_request | ';'
            GET    | /v1/decode/pulls/a?wait_ms=-1                            | 400 | invalid_range   | wait_ms is -1
            GET    | /v1/decode/pulls/a?wait_ms=soon                          | 400 | invalid_request | wait_ms must be
            GET    | /v1/events?after=yesterday                               | 400 | invalid_request | cursor
            GET    | /v1/events?pool=missing                                  | 404 | pool_not_found  | missing
            GET    | /v2/pools                                                | 404 | not_found       | /v1/openapi
            POST   | /v1/pools/POOL                                           | 405 | invalid_request | POST
            """)
    void aBadUrlIsRefused(String method, String path, int status, String code, String detail) {
        Object body = method.equals("PUT") ? new byte[3] : null;

        node.call(method, path.replace("POOL", POOLS.targetPool), body).assertProblem(status, code, detail);
    }

    @Test
    void aBodyOfAnotherTypeOrOverTheLimitIsRefused() {
        node.call("PUT", "/v1/prefill/offers/" + id, "{}", "Content-Type", "application/x-www-form-urlencoded")
                .assertProblem(415, "invalid_request", "Content-Type: application/json");
        node.offer(id, " ".repeat((16 << 20) + 1)).assertProblem(413, "too_large", "16 MiB");
    }

    @Test
    void anAnswerThatTheCallerWouldNotTakeIsRefusedBeforeAnythingChanges() {
        node.call(
                        "PUT",
                        "/v1/prefill/offers/" + id,
                        Map.of("pool", POOLS.targetPool, "blocks", List.of(9)),
                        "Accept",
                        "text/plain")
                .assertProblem(406, "invalid_request", "");

        node.get("/v1/prefill/offers/" + id).assertProblem(404, "not_found", id);
    }

    @Test
    void aUrlThatCannotBeParsedGetsAProblemToo() {
        assertThat(node.sendRaw("GET /v1/decode/pulls/a|b", "Host: localhost"))
                .startsWith("HTTP/1.1 400")
                .contains("invalid_request");
        assertThat(node.sendRaw("GET /v1/peer", "Host: localhost", "Upgrade: websocket"))
                .startsWith("HTTP/1.1 404");
    }

    @ParameterizedTest
    @ValueSource(strings = {"UTF-8", "UTF-16LE"})
    void jsonAsWindowsSavesItMeansTheSame(String encoding) {
        String body = "\uFEFF{\r\n\t\"pool\": \"%s\",\r\n\t\"blocks\": [1, 2]\r\n}\r\n".formatted(POOLS.sourcePool);

        TestNode.Answer offer = POOLS.prefill.offer(id, body.getBytes(Charset.forName(encoding)));

        assertThat(offer.state() + " " + offer.text("/tokens")).isEqualTo("held 8");
    }
}
