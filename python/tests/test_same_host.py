"""Two nodes on one host, which map each other's engines' memory. The simulation has this path's races."""

import base64
import contextlib
import hmac
import json
import os
import signal
import socket
from pathlib import Path

import numpy
import pytest
import torch

import kvferry
import support
from hybrid import assert_hybrid_moves
from neighbours import SAME_HOST, loans_of, mapped_pull
from shredded import Shredded
from sidecar import sidecars
from support import WAIT_S, Cache, after_pull, eventually, get_json


@pytest.fixture(scope="module")
def nodes():
    with sidecars(2, SAME_HOST) as started:
        yield started
        eventually(lambda: loans_of(*started) == (0, 0))


@contextlib.contextmanager
def frozen(node):
    node.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, node.process.pid, os.WSTOPPED)
    try:
        yield
    finally:
        node.process.send_signal(signal.SIGCONT)


def shared_files_of(node):
    maps = Path(f"/proc/{node.process.pid}/maps").read_text().splitlines()
    return {line.split()[4] for line in maps if "/dev/shm/torch" in line}


@pytest.fixture(autouse=True)
def nothing_left_mapped(nodes):
    eventually(lambda: not shared_files_of(nodes[1]))


@pytest.mark.parametrize(("source", "target"), support.LAYOUT_PAIRS)
def test_once_a_pool_is_mapped_its_cells_are_copied_and_no_others(prefill, decode, source, target):
    source, target = Cache(seed=1, **source), Cache(seed=2, **target)
    pools = source.attach(prefill), target.attach(decode)
    mapped_pull(prefill, decode, *pools)
    before = target.cells()
    offered, pulled = [7, 3, 4, 9, 0, 1], [11, 3, 5, 6, 2, 8]

    offer = prefill.offer(pools[0], offered, tokens=21)
    pull = decode.pull(pools[1], pulled, offer.source)

    assert (pull.wait(WAIT_S), pull.path, offer.wait(WAIT_S)) == ("done", "mapped", "released")
    assert torch.equal(target.cells(), after_pull(source.cells(), offered, before, pulled, 21))


def test_a_hybrid_model_is_mapped_group_by_group(nodes, prefill, decode):
    paths = []

    def await_the_loan(pull):
        paths.append(pull.path)
        eventually(lambda: loans_of(*nodes)[0])

    assert_hybrid_moves(prefill, 1, decode, 4, "cpu", await_the_loan)

    assert paths == ["packed", "mapped", "mapped", "mapped"]


def test_layouts_with_too_many_kinds_of_fragment_to_list_are_packed(nodes, prefill, decode):
    shredded = Shredded(prefill, decode)
    mapped_pull(prefill, decode, *shredded.pools)

    shredded.assert_is_packed(nodes[1])


def test_a_stream_is_copied_as_it_becomes_ready_and_fails_with_its_offer(prefill, decode):
    pools = Cache("LBHNK", seed=1).attach(prefill), Cache("LBNHK", seed=2).attach(decode)
    mapped_pull(prefill, decode, *pools)
    offer = prefill.offer(pools[0], [7, 3], complete=False)
    pull = decode.pull(pools[1], [4, 5], offer.source)

    offer.mark_ready(layers=2)
    eventually(lambda: pull.refresh() or pull.bytes)
    offer.cancel()

    assert (pull.wait(WAIT_S), pull.path, pull.error.code) == ("failed", "mapped", "offer_cancelled")
    assert pull.bytes * 5 == pull.total_bytes * 2


def test_a_killed_engines_memory_is_unmapped_by_its_neighbour_too(nodes, decode):
    pool = Cache("LBHNK", seed=2).attach(decode)
    own = shared_files_of(nodes[1])
    with support.engine_process() as call:
        pid = call(support.engine_attach, nodes[0].url, order="LBHNK", seed=1)
        eventually(lambda: decode.pull(pool, [0], call(support.engine_offer, [1])).wait() and loans_of(*nodes)[0])
        assert shared_files_of(nodes[1]) > own

        os.kill(pid, signal.SIGKILL)

        eventually(lambda: shared_files_of(nodes[1]) == own and not shared_files_of(nodes[0]))


def test_a_pool_closes_only_after_its_neighbour_has_let_go_or_is_found_frozen(nodes, prefill, decode):
    target = Cache("LBHNK", seed=2).attach(decode)
    own = shared_files_of(nodes[1])
    pools = [Cache("LBHNK", seed=1).attach(prefill, name) for name in "ab"]
    for pool in pools:
        mapped_pull(prefill, decode, pool, target)

    pools[0].close()
    if len(shared_files_of(nodes[1]) - own) != 1:  # A stalled host can make any neighbour look frozen.
        eventually(lambda: "still maps pool a" in nodes[0].log.read_text())
    with frozen(nodes[1]):
        pools[1].close()

    eventually(lambda: "still maps pool b" in nodes[0].log.read_text())
    eventually(lambda: shared_files_of(nodes[1]) == own)


def test_a_pool_that_closes_in_mid_hand_over_waits_for_its_borrower(nodes, prefill):
    # More packets than a socket holds, so that the hand-over cannot end while nothing is read.
    layers = [kvferry.shared_array((2, 2048), numpy.uint8) for _ in range(400)]
    pool = prefill.attach("slow", layers, order="LB", model="test")
    pool_id = pool.address.rpartition("~")[0]
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as borrower:
        borrower.connect(f"\0kvferry-loans-1-{pool._attachment.node_id}")
        nonce = json.loads(borrower.recv(4096))["nonce"]
        signature = hmac.digest(b"kvferry:", f"BORROWER\n{pool_id} {nonce}".encode(), "sha256")[:16]
        proof = base64.urlsafe_b64encode(signature).decode().rstrip("=")
        borrower.send(json.dumps({"pool_id": pool_id, "nonce": "1", "proof": proof}).encode())
        assert json.loads(borrower.recv(1 << 16))["packets"] == len(layers)

        pool.close()

    eventually(lambda: "still maps pool slow" in nodes[0].log.read_text())


def test_a_source_that_has_confirmed_is_let_go_while_its_pull_waits_for_another(nodes, prefill, decode):
    target = Cache("LBHNK", seed=2).attach(decode)
    own = shared_files_of(nodes[1])
    pools = [
        Cache("LBHNK", seed=1, H=2).attach(prefill, f"rank-{head}", kv_heads=4, first_head=head) for head in (0, 2)
    ]
    decode.pull(target, [0], [prefill.offer(pool, [0]).source for pool in pools]).wait(WAIT_S)
    eventually(lambda: loans_of(*nodes) == (2, 2))
    offers = prefill.offer(pools[0], [0]), prefill.offer(pools[1], [0], complete=False)
    pull = decode.pull(target, [0], [offer.source for offer in offers])
    eventually(lambda: pull.refresh() or pull.bytes)
    eventually(lambda: "sources[1]" in get_json(f"{nodes[1].url}/v1/decode/pulls")["holders"][0]["waiting_for"])
    decode.renew(offers[0].source).result()  # Its answer follows the confirmation, on the same link.

    pools[0].close()

    eventually(lambda: len(shared_files_of(nodes[1]) - own) == 1, 10)
    offers[1].complete()
    assert (pull.wait(WAIT_S), pull.path) == ("done", "mapped")


def test_a_source_that_shrinks_its_file_fails_that_pull_alone(prefill, decode, tmp_path):
    memory = numpy.memmap(tmp_path / "kv", numpy.uint8, "w+", shape=(64, 8192))
    source = prefill.attach("kv", memory, order="B", model="test")
    target = decode.attach("kv", kvferry.shared_array((64, 8192), numpy.uint8), order="B", model="test")
    mapped_pull(prefill, decode, source, target)

    os.truncate(tmp_path / "kv", 8192)
    beyond = decode.pull(target, [1], prefill.offer(source, [63]).source)

    assert (beyond.wait(WAIT_S), beyond.error.code) == ("failed", "memory_failed")
    within = decode.pull(target, [1], prefill.offer(source, [0]).source)
    assert (within.wait(WAIT_S), within.path) == ("done", "packed")


def test_a_process_without_the_token_is_lent_nothing_and_believed_in_nothing(nodes, decode):
    with sidecars(1, SAME_HOST, "--kvferry.token=secret") as [node], kvferry.Client(node.url, "secret") as client:
        pool = Cache("LBHNK", seed=1).attach(client)
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as stranger:
            stranger.connect(f"\0kvferry-loans-1-{pool._attachment.node_id}")
            assert "nonce" in json.loads(stranger.recv(4096))
            pool_id, _, signature = pool.address.rpartition("~")
            stranger.send(json.dumps({"pool_id": pool_id, "nonce": "1", "proof": signature}).encode())
            assert stranger.recv(4096) == b""

    # A node that lends nothing leaves its socket's name free, as one on another host does.
    with (
        sidecars(1) as [node],
        kvferry.Client(node.url) as client,
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as squatter,
    ):
        assert not get_json(f"{node.url}/v1/node")["same_host"]["enabled"]
        pools = Cache("LBHNK", seed=1).attach(client), Cache("LBHNK", seed=2).attach(decode)
        squatter.bind(f"\0kvferry-loans-1-{pools[0]._attachment.node_id}")
        squatter.listen()
        pull = decode.pull(pools[1], [0], client.offer(pools[0], [0]).source)
        with squatter.accept()[0] as borrower:
            borrower.send(b'{"nonce": "1"}')
            terms = {"refusal": "", "revision": 0, "segments_by_group": {}, "packets": 0}
            borrower.send(json.dumps(terms | {"proof": json.loads(borrower.recv(4096))["proof"]}).encode())
            assert borrower.recv(4096) == b""
        assert (pull.wait(WAIT_S), pull.path) == ("done", "packed")
        eventually(lambda: "did not prove that it has the token" in nodes[1].log.read_text())


def test_a_killed_lender_is_unmapped(nodes, decode):
    target = Cache("LBHNK", seed=2).attach(decode)
    own = shared_files_of(nodes[1])
    with sidecars(1, "--kvferry.fabric.provider=auto") as [node], kvferry.Client(node.url) as client:
        mapped_pull(client, decode, Cache("LBHNK", seed=1).attach(client), target)
        assert shared_files_of(nodes[1]) > own

        node.kill()

        eventually(lambda: shared_files_of(nodes[1]) == own)
