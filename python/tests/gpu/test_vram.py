"""These need an NVIDIA GPU with 40 GiB free, and fail without one. `make test-gpu` runs them."""

import itertools
import json
import os
import signal
import time

import pytest
import torch

import kvferry
import support
from hybrid import assert_hybrid_moves
from support import WAIT_S, Cache, after_pull, assert_moves, eventually, get_json, run_cli, run_example
from vram import ON_EFA, efa_sidecar, open_dmabufs


@pytest.fixture(scope="module")
def efa_node():
    with efa_sidecar(knobs=f"max_region={64 << 20}") as node:
        yield node


@pytest.mark.parametrize(("source", "target"), support.LAYOUT_PAIRS)
@pytest.mark.parametrize(("source_device", "target_device"), [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_tensors_move_between_any_memories(prefill, decode, source, target, source_device, target_device):
    source_cache = Cache(seed=1, device=source_device, **source)
    assert_moves(prefill, source_cache, decode, Cache(seed=2, device=target_device, **target))


@pytest.mark.parametrize(("prefill_ranks", "decode_ranks"), [(1, 4), (4, 1)])
def test_a_hybrid_model_moves_with_its_host_buffers(prefill, decode, prefill_ranks, decode_ranks):
    assert_hybrid_moves(prefill, prefill_ranks, decode, decode_ranks, "cuda")


def test_a_layer_moves_only_once_its_event_has_happened(prefill, decode):
    source, target = Cache("LBHNK", seed=1, device="cuda", listed=1), Cache("LBNHK", seed=2, device="cuda")
    before = target.cells()
    offer = prefill.offer(source.attach(prefill), [7, 3], complete=False)
    pull = decode.pull(target.attach(decode), [0, 5], offer.source)
    with pytest.raises(ValueError, match="has not been recorded"):
        offer.mark_ready(layers=1, after=torch.cuda.Event())
    source.tensors[0].add_(1)  # Loading a kernel can wait for those that are running.

    for layer, tensor in enumerate(source.tensors):
        torch.cuda._sleep(400_000_000)
        tensor.add_(1)
        event = torch.cuda.current_stream().record_event(torch.cuda.Event(blocking=True))
        offer.mark_ready(layers=layer + 1, after=event)
    offer.complete()

    assert not event.query(), "the engine was made to wait"
    assert pull.wait(WAIT_S) == "done", pull.error
    assert torch.equal(target.cells(), after_pull(source.cells(), [7, 3], before, [0, 5], 16))


def test_layers_further_apart_than_a_2d_copy_can_reach(prefill, decode):
    caches = [Cache("LBHNK", seed=seed, device="cuda", L=2) for seed in (1, 2)]
    for cache in caches:
        layer = cache.tensors[0]
        slab = torch.empty((2, 2**30 + 4096), dtype=layer.dtype, device="cuda")
        cache.tensors = slab[:, : layer.numel()].view(cache.tensors.shape).copy_(cache.tensors)
    torch.cuda.synchronize()

    assert_moves(prefill, caches[0], decode, caches[1])


@pytest.mark.parametrize("listed", [0, 1])
def test_expandable_segments_move_across_their_chunks(nodes, monkeypatch, listed):
    monkeypatch.setenv("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True")
    cache = {"order": "LBHNK", "device": "cuda", "listed": listed, "cell": 1500, "B": 100}
    blocks = list(range(100))
    with support.engine_process() as prefill, support.engine_process() as decode:
        prefill(support.engine_attach, nodes[0].url, seed=1, **cache)
        decode(support.engine_attach, nodes[1].url, seed=2, **cache)
        source, before = (torch.from_numpy(engine(support.engine_cells)) for engine in (prefill, decode))

        state = decode(support.engine_pull, blocks[:9:-1], prefill(support.engine_offer, blocks[:90]))

        assert (state, prefill(support.engine_uses_vmm)) == ("done", True)
        after = torch.from_numpy(decode(support.engine_cells))
        assert torch.equal(after, after_pull(source, blocks[:90], before, blocks[:9:-1], 90 * 8))


@pytest.mark.parametrize("expandable", [False, True])
def test_pytorchs_memory_is_read_directly_through_real_dmabufs(efa_node, monkeypatch, expandable):
    monkeypatch.setenv("PYTORCH_CUDA_ALLOC_CONF", f"expandable_segments:{expandable}")
    cache = {"order": "LBHNK", "device": "cuda", "listed": 1, "cell": 1500, "B": 100}
    blocks = list(range(100))
    retries = get_json(f"{efa_node.url}/v1/node")["registration"]["context_retries"]
    with support.engine_process() as prefill, support.engine_process() as decode:
        prefill(support.engine_attach, efa_node.url, seed=1, **cache)
        decode(support.engine_attach, efa_node.url, seed=2, **cache)
        source, before = (torch.from_numpy(engine(support.engine_cells)) for engine in (prefill, decode))

        state = decode(support.engine_pull, blocks[:9:-1], prefill(support.engine_offer, blocks[:90]))

        assert (state, prefill(support.engine_uses_vmm)) == ("done", expandable)
        after = torch.from_numpy(decode(support.engine_cells))
        assert torch.equal(after, after_pull(source, blocks[:90], before, blocks[:9:-1], 90 * 8))
        events = get_json(f"{efa_node.url}/v1/events")["events"]
        assert {event["path"] for event in events if event["kind"] == "pull"} == {"direct"}
        pools = get_json(f"{efa_node.url}/v1/pools")["pools"]
        assert {pool["registration"]["strategy"] for pool in pools} == {"dmabuf"}
        assert (get_json(f"{efa_node.url}/v1/node")["registration"]["context_retries"] > retries) == expandable
    eventually(lambda: open_dmabufs(efa_node.process.pid) == 0)


def test_the_doctor_proves_the_gpu():
    doctor = run_cli("doctor", *ON_EFA)

    assert doctor.returncode == 0, doctor.stdout
    assert "cuda:0 exports its memory" in doctor.stdout
    assert "cuda:0 with efa0: a direct read arrived whole by [dmabuf]" in doctor.stdout
    print(doctor.stdout)


@pytest.mark.parametrize("expandable", [False, True])
@pytest.mark.parametrize("registered", [False, True])
def test_a_killed_engine_gets_its_vram_back(nodes, efa_node, monkeypatch, expandable, registered):
    url = efa_node.url if registered else nodes[0].url
    with kvferry.Client(url) as client:
        Cache("LBHNK", seed=1, device="cuda").attach(client)  # The sidecar's own context is here to stay.
    monkeypatch.setenv("PYTORCH_CUDA_ALLOC_CONF", f"expandable_segments:{expandable}")
    free_bytes = torch.cuda.mem_get_info()[0]
    with support.engine_process() as call:
        pid = call(support.engine_attach, url, order="LBHNK", seed=1, device="cuda", cell=4096, B=400)
        call(support.engine_offer, [1])
        assert torch.cuda.mem_get_info()[0] < free_bytes - 2**30

        os.kill(pid, signal.SIGKILL)
        killed_at = time.monotonic()

        eventually(lambda: torch.cuda.mem_get_info()[0] > free_bytes - 2**26, WAIT_S)
        print(f"The VRAM was back after {time.monotonic() - killed_at:.2f} s")


@pytest.mark.parametrize("memories", list(itertools.product(["cuda:0", "host"], repeat=2))[:3])
def test_allocated_pools_move_in_every_pairing(nodes, memories):
    where = [
        "--prefill",
        nodes[0].url,
        "--decode",
        nodes[1].url,
        "--memory",
        memories[0],
        "--decode-memory",
        memories[1],
        "--warm-up=0",
    ]
    bench = run_cli("bench", *where, "--model=llama-70b-tp8,deepseek-v3", "--tokens=512", "--repeats=1", "--json")

    assert bench.returncode == 0, bench.stderr
    assert len(json.loads(bench.stdout)["results"]) == 8


def test_the_demo_chooses_vram():
    demo = run_cli("demo")

    assert "cuda:0 to cuda:0. Every byte is right." in demo.stdout, demo.stderr
    print(demo.stdout)


def test_a_seeded_llama_decodes_the_same_tokens_through_two_sidecars(nodes):
    output = run_example(nodes, "--model=seeded-llama", "--device=cuda")

    assert "All 32 greedy tokens are the same." in output
    print(output)
