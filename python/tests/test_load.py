import asyncio
import contextlib
import http.client
import json
import resource
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import numpy
import pytest

import kvferry
from support import eventually

PULLS, BLOCKS_EACH = 1000, 4
WAIT_MS = 120_000
KEEPALIVE_TIMER = "02"


@pytest.fixture
def many_files():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2 * PULLS), limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


async def send(url, path, body):
    """Makes a PUT on a connection of its own, and returns a task for its status and answer."""
    reader, writer = await asyncio.open_connection(urlsplit(url).hostname, urlsplit(url).port)
    content = json.dumps(body)
    headers = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(content)}"
    writer.write(f"PUT {path} HTTP/1.0\r\n{headers}\r\n\r\n{content}".encode())

    async def answer():
        head, _, document = (await reader.read()).partition(b"\r\n\r\n")
        writer.close()
        return int(head.split()[1]), json.loads(document)

    return asyncio.create_task(answer())


def test_a_thousand_pulls_at_once_complete_with_the_right_bytes_or_get_429(nodes, prefill, decode, many_files):
    shape = (PULLS * BLOCKS_EACH, 16, 128)
    source, target = kvferry.shared_array(shape, numpy.uint64), kvferry.shared_array(shape, numpy.uint64)
    random = numpy.random.default_rng(1)
    source[:] = random.integers(1, 2**63, shape)
    offered, pulled = (random.permutation(len(source)).reshape(PULLS, BLOCKS_EACH) for _ in range(2))
    source_pool = prefill.attach("load", source, order="BN", model="test")
    target_pool = decode.attach("load", target, order="BN", model="test")
    ids = [uuid.uuid4().hex for _ in range(PULLS)]

    async def pull_all():
        answers = []
        for id, blocks in zip(ids, pulled.tolist(), strict=True):
            body = {"pool": target_pool.address, "blocks": blocks, "sources": [f"{source_pool.address}/{id}"]}
            path = f"/v1/decode/pulls/{id}?wait_ms={WAIT_MS}"
            answers.append(await send(nodes[1].url, path, body | {"timeout_ms": WAIT_MS}))
        # No pull can end before its offer is made, so all of them have been open at the same time.
        for id, blocks in zip(ids, offered.tolist(), strict=True):
            prefill.offer(source_pool, blocks, id=id)
        return await asyncio.wait_for(asyncio.gather(*answers), 2 * WAIT_MS / 1000)

    outcomes = [(status, answer.get("state") or answer["code"]) for status, answer in asyncio.run(pull_all())]

    assert set(outcomes) - {(429, "overloaded")} == {(200, "done")}
    is_done = numpy.array([status == 200 for status, _ in outcomes])
    assert numpy.array_equal(target[pulled[is_done]], source[offered[is_done]])
    assert not target[pulled[~is_done]].any()


def test_the_kernel_probes_an_idle_caller_so_that_a_vanished_one_leaks_no_connection(nodes):
    address = urlsplit(nodes[0].url)
    with contextlib.closing(http.client.HTTPConnection(address.hostname, address.port)) as caller:
        caller.request("GET", "/v1/node")
        caller.getresponse().read()
        ports = [f"{port:04X}" for port in (address.port, caller.sock.getsockname()[1])]

        def timers():
            rows = [row.split() for table in Path("/proc/net").glob("tcp*") for row in table.read_text().splitlines()]
            return [row[5].partition(":")[0] for row in rows if [end[-4:] for end in row[1:3]] == ports]

        eventually(lambda: timers() == [KEEPALIVE_TIMER])
