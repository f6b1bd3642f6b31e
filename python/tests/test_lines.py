"""The sockets that carry a pool's calls in place of HTTP."""

import contextlib
import json
import os
import socket
from pathlib import Path
from unittest import mock

import numpy
import pytest

import kvferry
from kvferry._rest import Rest
from sidecar import sidecars
from support import WAIT_S, Cache, eventually, get_json


@pytest.fixture(scope="module")
def node():
    with sidecars(1, "--kvferry.warm-up=true", "--logging.level.io.kvferry.api.WarmUp=debug") as [started]:
        status = get_json(f"{started.url}/v1/node")
        yield started, status, threads_of(started)


@pytest.fixture
def client(node):
    with kvferry.Client(node[0].url) as opened:
        yield opened


def threads_of(node, nicer_by=0):
    names = []
    for task in Path(f"/proc/{node.process.pid}/task").iterdir():
        with contextlib.suppress(OSError):
            if os.getpriority(0, int(task.name)) >= os.getpriority(0, 0) + nicer_by:
                names.append((task / "comm").read_text().strip())
    return names


def ask(pool, packet):
    connection = pool._attachment._calls._connection
    connection.send(packet if isinstance(packet, bytes) else json.dumps({"token": ""} | packet).encode())
    with connection.makefile("rb", buffering=1 << 20) as answers:
        return json.loads(answers.readline())


def test_the_warm_up_leaves_no_trace_in_the_node(node):
    started, status, threads = node

    assert "Warmed up" in started.log.read_text()
    assert "WARN" not in started.log.read_text()
    assert {status["load"][name]["used"] for name in ("final_offers", "final_pulls", "pool_blocks")} == {0}
    nicer = threads_of(started, nicer_by=1)
    assert "C1 CompilerThre" in nicer
    assert all("CompilerThre" in name for name in nicer)
    assert (status["peers"], threads.count("kvferry-lane-0")) == ([], 1)


def test_only_a_call_that_is_too_long_for_a_line_goes_by_http(client):
    memories = [kvferry.shared_array((20_000, 8), numpy.uint8) for _ in range(2)]
    memories[0][:] = numpy.random.default_rng(0).integers(256, size=(20_000, 8))
    source, target = (
        client.attach(name, memory, order="B", model="m") for name, memory in zip("ab", memories, strict=True)
    )

    with mock.patch.object(Rest, "call", autospec=True, side_effect=Rest.call) as by_http:
        offer = client.offer(source, [0], complete=False)
        offer.grow(range(20_000))
        offer.complete()
        pull = client.pull(target, range(20_000)[::-1], offer.source)
        assert (pull.wait(WAIT_S), offer.wait(WAIT_S)) == ("done", "released")

    assert sorted(call.args[1] for call in by_http.call_args_list) == ["PATCH", "PUT"]
    assert numpy.array_equal(memories[1][::-1], memories[0])


def test_an_answer_can_be_longer_than_a_packet(client):
    pool = Cache("LBHNK", seed=1).attach(client)
    offers = [client.offer(pool, [0], lease_ms=1, id=f"{number:0128}") for number in range(400)]
    assert {offer.wait(WAIT_S) for offer in offers} == {"expired"}

    batch = pool._attachment._calls.call({"call": "GET events", "id": pool.address})

    assert {event["id"] for event in batch["events"]} == {offer.id for offer in offers}


@pytest.mark.parametrize(
    ("packet", "code"),
    [
        (b"\xff\n", "invalid_json"),
        (b"null", "invalid_request"),
        ({"call": "PUT offer", "id": "a"}, "invalid_request"),
        ({"call": "POST pool", "id": "a"}, "invalid_request"),
        ({"call": "GET pull"}, "invalid_request"),
        ({"call": "GET pull", "id": "a/b"}, "invalid_request"),
        ({"call": "GET pull", "id": "unknown"}, "not_found"),
    ],
)
def test_a_bad_call_is_refused_and_the_line_lives_on(client, packet, code):
    pool = Cache("LBHNK", seed=1).attach(client)

    assert ask(pool, packet)["refusal"]["code"] == code
    assert client.offer(pool, [0], lease_ms=1).wait(WAIT_S) == "expired"


def test_calls_go_by_http_once_their_line_has_broken(client):
    pool = Cache("LBHNK", seed=1).attach(client)
    for line in pool._attachment._calls, pool._attachment._events:
        line._connection.shutdown(socket.SHUT_RDWR)

    offer = client.offer(pool, [0])

    assert (client.pull(pool, [1], offer.source).wait(WAIT_S), offer.wait(WAIT_S)) == ("done", "released")


def test_a_pools_lines_end_with_it_whatever_they_wait_for(node, client):
    other, pool = (Cache("LBHNK", seed=1).attach(client, name) for name in "ab")
    offer = client.offer(other, [0], lease_ms=3_600_000)
    with socket.socket(socket.AF_UNIX) as third, pytest.raises(kvferry.KVFerryError, match="up to 2 lines"):
        pool._attachment.socket.ask({"type": "line"}, third.fileno())
    eventually(lambda: "state" in ask(pool, {"call": "GET offer", "id": offer.id}))
    wait = {"call": "GET offer", "id": offer.id, "wait_ms": 3_600_000, "token": ""}
    pool._attachment._calls._connection.send(json.dumps(wait).encode())

    def waiters():
        return get_json(f"{node[0].url}/v1/node")["load"]["waiters"]["used"]

    eventually(lambda: waiters() == 3)
    pool.close()

    eventually(lambda: (threads_of(node[0]).count("kvferry-line"), waiters()) == (2, 1))
