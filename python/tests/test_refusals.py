"""A transfer is neither left open nor ended early when its calls are refused, or reach another process."""

import threading
from types import SimpleNamespace

import pytest

import kvferry
from relay import LOSE_THE_ANSWER, OVERLOADED, relay_to
from support import WAIT_S, Cache, eventually, get_json


@pytest.fixture
def relay(nodes):
    with relay_to(nodes[0].url) as started:
        yield started


@pytest.fixture
def client(relay):
    with kvferry.Client(relay.url) as opened:
        yield opened


def test_events_arrive_while_the_sidecar_has_no_room_for_long_polls(relay, client):
    relay.interfere = lambda method, path: OVERLOADED if "wait_ms=" in path and not path.endswith("=0") else None
    pool = Cache("LBHNK", seed=1).attach(client)

    assert client.offer(pool, [0], lease_ms=200).wait(WAIT_S) == "expired"
    assert relay.count("GET", 429)


def test_a_refused_cancel_is_repeated_and_holds_up_no_other_call(relay, client):
    pool = Cache("LBHNK", seed=1).attach(client)
    relay.interfere = lambda method, path: OVERLOADED if method == "DELETE" else None
    offer = client.offer(pool, [0], lease_ms=3_600_000)
    offer.cancel()

    assert client.pull(pool, [1], client.offer(pool, [2]).source).wait(WAIT_S) == "done"
    eventually(lambda: relay.count("DELETE", 429) > 2)
    assert not offer.is_final
    relay.interfere = lambda method, path: None
    assert offer.wait(WAIT_S) == "cancelled"


def test_a_refused_repeat_of_a_put_ends_only_once_the_first_copy_is_cancelled(nodes, relay, client):
    pool = Cache("LBHNK", seed=1).attach(client)
    fates = {"PUT": iter([LOSE_THE_ANSWER, OVERLOADED]), "DELETE": iter([OVERLOADED] * 3)}
    relay.interfere = lambda method, path: next(fates.get(method, iter(())), None)

    pull = client.pull(pool, [0], f"{pool.address}/never-made", timeout_ms=3_600_000)

    assert (pull.wait(WAIT_S), pull.error.code) == ("failed", "overloaded")
    assert get_json(f"{nodes[0].url}/v1/decode/pulls/{pull.id}")["state"] == "cancelled"


def test_another_process_at_the_url_cannot_end_a_transfer(nodes, relay, client):
    pool = Cache("LBHNK", seed=1).attach(client)
    pull = client.pull(pool, [0], f"{pool.address}/never-made", timeout_ms=3_600_000)
    eventually(lambda: relay.count("PUT", 200) + relay.count("PUT", 201))
    relay.sidecar_url = nodes[1].url

    pull.cancel()
    pull.refresh()

    eventually(lambda: pull.is_final or (relay.count("DELETE", 404) and relay.count("GET", 404)))
    assert not pull.is_final
    pool.close()
    assert pull.error.code == "pool_closed"


def test_an_offer_that_just_misses_its_closing_pool_names_that_cause_whatever_calls_follow(relay, client):
    pool = Cache("LBHNK", seed=1).attach(client)
    gone = (404, {"code": "pool_not_found", "detail": "there is no pool kv"})
    relay.interfere = lambda method, path: gone if method == "PUT" else None

    offer = client.offer(pool, [0], complete=False)
    offer.mark_ready(layers=1)

    assert (offer.wait(WAIT_S), offer.error.code) == ("failed", "pool_closed")


def test_asking_after_a_pull_that_still_waits_for_its_event_does_not_fail_it(client):
    pool = Cache("LBHNK", seed=1).attach(client)
    gpu_is_done = threading.Event()
    source = client.offer(pool, [0]).source
    pull = client.pull(pool, [1], source, after=SimpleNamespace(synchronize=gpu_is_done.wait))

    pull.refresh()
    assert client.offer(pool, [2], lease_ms=1).wait(WAIT_S) == "expired"  # Calls are made in order.
    gpu_is_done.set()

    assert pull.wait(WAIT_S) == "done"
