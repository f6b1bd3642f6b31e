import functools
import gc
import multiprocessing
import signal
import socket
import weakref

import pytest
import torch

import kvferry
from sidecar import sidecars
from support import WAIT_S, Cache, assert_moves, eventually, get_json


@pytest.fixture
def source(prefill):
    return Cache("LBHNK", seed=1).attach(prefill)


@pytest.fixture
def target(decode):
    return Cache("LBHNK", seed=2).attach(decode)


def test_poll_reports_each_final_state_once(prefill, source, decode, target):
    offers = [prefill.offer(source, [block]) for block in range(12)]
    pulls = [decode.pull(target, [block], offer.source) for block, offer in enumerate(offers)]
    seen = []

    eventually(lambda: seen.extend(prefill.poll() + decode.poll()) or len(seen) >= 24)

    assert sorted(seen, key=id) == sorted(offers + pulls, key=id)
    assert {offer.state for offer in offers} == {"released"}
    assert {(pull.state, pull.path, pull.bytes) for pull in pulls} == {("done", "packed", 5 * 4 * 2 * 8 * 64)}
    assert prefill.poll() + decode.poll() == []


def test_calls_return_while_the_sidecar_is_frozen_and_finish_when_it_wakes(nodes, prefill, source, decode, target):
    nodes[1].process.send_signal(signal.SIGSTOP)
    try:
        offer = prefill.offer(source, [1])
        renewal = decode.renew(offer.source)
        pull = decode.pull(target, [2], offer.source)
        with pytest.raises(TimeoutError):
            pull.wait(0.2)
        assert (decode.poll(), renewal.done()) == ([], False)
    finally:
        nodes[1].process.send_signal(signal.SIGCONT)

    assert pull.wait(WAIT_S) == "done"


def test_a_refusal_is_a_failed_transfer_that_names_the_cause(prefill, source, decode, target):
    offer = prefill.offer(source, [12])
    pull = decode.pull(target, [0], "nonsense")

    assert (offer.wait(WAIT_S), offer.error.code) == ("failed", "invalid_blocks")
    assert (pull.wait(WAIT_S), pull.error.code) == ("failed", "invalid_source")
    with pytest.raises(TypeError):
        prefill.offer(source, [1.5])


def test_arguments_are_read_at_the_call_and_not_when_it_is_sent(nodes, prefill, decode):
    source, target, table = Cache("LBHNK", seed=1), Cache("LBHNK", seed=2), torch.tensor([1, 8])
    source_pool, target_pool = source.attach(prefill), target.attach(decode)
    nodes[0].process.send_signal(signal.SIGSTOP)
    try:
        prefill.offer(source_pool, [0])  # Holds up the calls behind it.
        offer = prefill.offer(source_pool, [table[0]], tokens=table[1])
        table[:] = torch.tensor([5, 3])
    finally:
        nodes[0].process.send_signal(signal.SIGCONT)

    assert decode.pull(target_pool, [2], offer.source).wait(WAIT_S) == "done"
    assert torch.equal(target.cells()[2], source.cells()[1])


def test_an_id_cannot_be_used_again_while_the_sidecar_remembers_it(prefill, source, decode, target):
    offer = prefill.offer(source, [0])
    assert decode.pull(target, [0], offer.source, id="used-once").wait(WAIT_S) == "done"

    with pytest.raises(ValueError, match="last 10 minutes"):
        decode.pull(target, [0], offer.source, id="used-once")


def test_a_cancelled_pull_frees_its_blocks(prefill, source, decode, target):
    waiting = decode.pull(target, [0], f"{source.address}/never-made")
    waiting.cancel()

    assert waiting.wait(WAIT_S) == "cancelled"
    assert decode.pull(target, torch.tensor([0]), prefill.offer(source, [1]).source).wait(WAIT_S) == "done"


def test_renewal_extends_a_held_lease_and_never_revives_one(nodes, prefill, source, decode):
    held, lapsed = prefill.offer(source, [0]), prefill.offer(source, [1], lease_ms=1)
    assert lapsed.wait(WAIT_S) == "expired"

    forged, renewed, refused = decode.renew(["forged", held.source, lapsed.source], lease_ms=900_000).result(WAIT_S)

    assert (forged.code, renewed, refused.code) == ("invalid_source", None, "offer_expired")
    assert get_json(f"{nodes[0].url}/v1/prefill/offers/{held.id}")["lease_remaining_ms"] > 800_000


def test_closing_a_pool_makes_its_transfers_final(prefill, source):
    offer = prefill.offer(source, [0])

    source.close()

    assert offer.is_final
    assert offer.error.code == "pool_closed"
    assert prefill.offer(source, [1]).state == "failed"


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_is_refused_and_its_close_leaves_the_parents_pool_alone(prefill, source, decode, target):
    offer = prefill.offer(source, [0])
    pull = decode.pull(target, [1], prefill.offer(source, [1], complete=False).source)

    def in_child():
        assert not source.is_attached
        attach = functools.partial(prefill.attach_groups, "other", {}, model="m")
        of_transfers = (offer.wait, offer.cancel, offer.complete, lambda: offer.mark_ready(layers=1), pull.refresh)
        for call in (*of_transfers, prefill.poll, lambda: prefill.offer(source, [1]), lambda: source.grow([]), attach):
            with pytest.raises(RuntimeError, match="at a fork"):
                call()
        prefill.close()

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(WAIT_S)

    assert child.exitcode == 0
    assert decode.pull(target, [0], offer.source).wait(WAIT_S) == "done"


def test_a_client_keeps_an_open_pool_and_forgets_a_closed_one(prefill):
    pool = weakref.ref(Cache("LBHNK", seed=1).attach(prefill))
    gc.collect()

    pool().close()

    eventually(lambda: gc.collect() >= 0 and pool() is None)


def test_a_token_is_needed_and_a_killed_sidecar_fails_what_was_in_flight():
    with sidecars(1, "--kvferry.token=secret") as [node], kvferry.Client(node.url, "secret\n") as client:
        with kvferry.Client(node.url, "wrong") as stranger, pytest.raises(kvferry.KVFerryError, match="unauthorized"):
            Cache("LBHNK", seed=1).attach(stranger)
        pool = Cache("LBHNK", seed=1).attach(client)
        pull = client.pull(pool, [0], f"{pool.address}/never-made")
        assert client.pull(pool, [1], client.offer(pool, [2]).source).wait(WAIT_S) == "done"

        node.process.kill()

        assert (pull.wait(WAIT_S), pull.error.code, pool.is_attached) == ("failed", "pool_closed", False)


def test_a_frozen_source_fails_its_own_pull_and_no_other(prefill, decode):
    with sidecars(1) as [node], kvferry.Client(node.url) as frozen:
        big = {"order": "LBHNK", "cell": 4096, "B": 64}
        source, cache = Cache(seed=1, **big).attach(frozen), Cache(seed=2, **big)
        target = cache.attach(decode, "big")
        assert decode.pull(target, [0], frozen.offer(source, [0]).source).wait(WAIT_S) == "done"
        node.process.send_signal(signal.SIGSTOP)
        try:
            before = cache.cells()
            pull = decode.pull(target, range(64), frozen.offer(source, range(64)).source)
            assert_moves(prefill, Cache("LBHNK", seed=3), decode, Cache("LBHNK", seed=4))
            assert (pull.wait(WAIT_S), pull.error.code) == ("failed", "peer_lost")
        finally:
            node.process.send_signal(signal.SIGCONT)

        assert decode.pull(target, [0], frozen.offer(source, [0]).source).wait(WAIT_S) == "done"
        assert torch.equal(cache.cells(), before)


@pytest.mark.parametrize("frozen_role", ["prefill", "decode"])
def test_a_peer_with_many_endpoints_that_freezes_in_mid_transfer_holds_up_nobody(prefill, decode, frozen_role):
    big = {"order": "LBHNK", "cell": 4096, "B": 100}
    with sidecars(1, "--kvferry.fabric.endpoints=16") as [node], kvferry.Client(node.url) as frozen:
        offering, pulling = (frozen, decode) if frozen_role == "prefill" else (prefill, frozen)
        source, target = Cache(seed=1, **big).attach(offering, "big"), Cache(seed=2, **big).attach(pulling, "big")
        pull = pulling.pull(target, range(100), offering.offer(source, range(100)).source)
        url = f"{pulling._url}/v1/decode/pulls/{pull.id}"
        assert pulling.pull(target, [], f"{source.address}/declined").wait(WAIT_S) == "done"
        eventually(lambda: get_json(url)["bytes"] > 2**25)
        node.process.send_signal(signal.SIGSTOP)
        try:
            assert_moves(prefill, Cache("LBHNK", seed=3), decode, Cache("LBHNK", seed=4))
        finally:
            node.process.send_signal(signal.SIGCONT)


def test_a_missing_sidecar_is_named():
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed_port.getsockname()[1]}"
        with kvferry.Client(url) as client, pytest.raises(kvferry.KVFerryError, match=f"no sidecar answers at {url}"):
            Cache("LBHNK", seed=1).attach(client)
