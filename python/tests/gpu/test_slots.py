"""Slots follow from the host. `make test-gpu` runs these on the real driver, and `make test` on its double."""

import contextlib

import numpy
import pytest

import kvferry
from sidecar import sidecars
from support import WAIT_S, get_json
from vram import CHUNK_BYTES, Blocks, Cuda

BLOCKS, BLOCK_BYTES = 640, 48 << 10


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    with contextlib.ExitStack() as stack:

        def on_host_with(device):
            root = tmp_path_factory.mktemp("host")
            (root / "dev").mkdir()
            (root / "dev" / device).touch()
            properties = f"--kvferry.host-root={root}", "--kvferry.fabric.endpoints=1"
            return stack.enter_context(sidecars(1, *properties))[0]

        yield {"large": on_host_with("nvidiactl"), "small": on_host_with("null")}


def test_only_a_host_with_a_gpu_has_large_slots(nodes):
    slot_bytes = {name: get_json(f"{node.url}/v1/node")["fabric"]["slot_bytes"] for name, node in nodes.items()}

    assert slot_bytes == {"large": 4 << 20, "small": 1 << 20}


@pytest.mark.parametrize("ends", [("large", "large"), ("large", "small"), ("small", "large")])
def test_vram_moves_between_any_two_sizes_of_slot(nodes, ends):
    cuda = Cuda()
    source, target = (Blocks(cuda.allocate(15 * CHUNK_BYTES), BLOCKS, BLOCK_BYTES) for _ in ends)
    sent = source.fill(cuda, seed=1)
    with kvferry.Client(nodes[ends[0]].url) as prefill, kvferry.Client(nodes[ends[1]].url) as decode:
        offer = prefill.offer(source.attach(prefill, "source"), range(BLOCKS))
        pull = decode.pull(target.attach(decode, "target"), range(BLOCKS)[::-1], offer.source)

        assert (pull.wait(WAIT_S), pull.path) == ("done", "packed"), pull.error
    assert numpy.array_equal(target.read(cuda), sent[::-1])
