"""CUDA memory of each kind, mapped by a node on the same host.

`make test-gpu` runs these on the real driver, and `make test` on its double. The target is on the last GPU.
"""

import ctypes

import numpy
import pytest

import kvferry
from neighbours import SAME_HOST, loans_of, mapped_pull
from sidecar import sidecars
from support import WAIT_S, eventually
from vram import CHUNK_BYTES, Blocks, Cuda, assert_reverses

BLOCK_BYTES = 48 << 10


@pytest.fixture(scope="module")
def cuda():
    return Cuda()


@pytest.fixture(scope="module")
def nodes():
    with sidecars(2, SAME_HOST, "--kvferry.same-gpu=true") as started:
        yield started
        eventually(lambda: loans_of(*started) == (0, 0))


class Layers(Blocks):
    """Four layers of it, so that each block is a copy of several rows."""

    def attach(self, client, name):
        self.__cuda_array_interface__["shape"] = (4, self.shape[0] // 4, self.shape[1])
        return client.attach(name, self, order="LB", model="test")


def allocate(cuda, kind, chunks):
    if kind == "ordinary":
        return cuda.allocate(chunks * CHUNK_BYTES)
    address = cuda.reserve(16)
    cuda.back(address, range(chunks), shareable=True)
    return address


def on_last_gpu(cuda, size_bytes):
    count, context = ctypes.c_int(), ctypes.c_void_p()
    cuda.call("cuDeviceGetCount", ctypes.byref(count))
    cuda.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), count.value - 1)
    cuda.call("cuCtxPushCurrent_v2", context)
    address = cuda.allocate(size_bytes)
    cuda.call("cuCtxPopCurrent_v2", ctypes.byref(context))
    return address


@pytest.mark.parametrize("kind", ["ordinary", "vmm"])
@pytest.mark.parametrize("is_one_node", [False, True])
def test_vram_is_copied_from_gpu_to_gpu(prefill, decode, cuda, kind, is_one_node):
    decode = prefill if is_one_node else decode
    source = Layers(allocate(cuda, kind, 2), 80, BLOCK_BYTES)
    target = Layers(on_last_gpu(cuda, 2 * CHUNK_BYTES), 80, BLOCK_BYTES)
    pools = source.attach(prefill, "source"), target.attach(decode, "target")
    mapped_pull(prefill, decode, *pools)
    sent, expected = (memory.fill(cuda, seed).reshape(4, 20, -1) for seed, memory in enumerate((source, target)))

    pull = decode.pull(pools[1], [5, 6, 0, 19], prefill.offer(pools[0], [1, 2, 19, 7]).source)

    assert (pull.wait(WAIT_S), pull.path) == ("done", "mapped"), pull.error
    expected[:, [5, 6, 0, 19]] = sent[:, [1, 2, 19, 7]]
    assert numpy.array_equal(target.read(cuda).reshape(4, 20, -1), expected)


def test_a_pool_that_has_grown_is_packed_until_it_is_mapped_again(prefill, cuda):
    address = allocate(cuda, "vmm", 1)
    source, target = Blocks(address, 80, BLOCK_BYTES), Blocks(allocate(cuda, "ordinary", 2), 80, BLOCK_BYTES)
    pools = Blocks(address, 40, BLOCK_BYTES).attach(prefill, "source"), target.attach(prefill, "target")
    mapped_pull(prefill, prefill, *pools)

    cuda.back(address, [1], shareable=True)
    pools[0].grow(source)

    assert_reverses(prefill, cuda, source, pools[0], target, pools[1], "packed")
    mapped_pull(prefill, prefill, *pools)
    assert_reverses(prefill, cuda, source, pools[0], target, pools[1], "mapped")


def test_small_rows_of_separate_allocations_arrive(prefill, decode, cuda):
    source, target = ([Blocks(allocate(cuda, "ordinary", 1), 40, 1001) for _ in range(3)] for _ in range(2))
    pools = [
        client.attach("kv", layers, order="LB", model="test")
        for client, layers in ((prefill, source), (decode, target))
    ]
    mapped_pull(prefill, decode, *pools)
    sent, expected = (
        numpy.stack([layer.fill(cuda, seed + number) for number, layer in enumerate(layers)])
        for seed, layers in ((0, source), (10, target))
    )
    offered, pulled = [1, 30, 19, 7, 9], [5, 8, 0, 19, 39]

    pull = decode.pull(pools[1], pulled, prefill.offer(pools[0], offered).source)

    assert (pull.wait(WAIT_S), pull.path) == ("done", "mapped"), pull.error
    expected[:, pulled] = sent[:, offered]
    assert numpy.array_equal([layer.read(cuda) for layer in target], expected)


def test_by_default_pools_on_one_gpu_stay_on_the_fabric(cuda):
    with sidecars(1, SAME_HOST) as [node], kvferry.Client(node.url) as client:
        source, target = (Blocks(allocate(cuda, "ordinary", 1), 40, BLOCK_BYTES) for _ in range(2))
        pools = source.attach(client, "source"), target.attach(client, "target")
        assert_reverses(client, cuda, source, pools[0], target, pools[1], "packed")
        eventually(lambda: "both pools are on one GPU" in node.log.read_text())
        assert_reverses(client, cuda, source, pools[0], target, pools[1], "packed")


@pytest.mark.parametrize("source_memory", ["VRAM", "host memory"])
def test_vram_and_host_memory_stay_on_the_fabric(nodes, prefill, decode, cuda, source_memory):
    memories = {
        "VRAM": Blocks(allocate(cuda, "ordinary", 1), 40, BLOCK_BYTES),
        "host memory": kvferry.shared_array((40, BLOCK_BYTES), numpy.uint8),
    }
    source = prefill.attach("kv", memories.pop(source_memory), order="B", model="test")
    target = decode.attach("kv", *memories.values(), order="B", model="test")

    def path_of_a_pull():
        pull = decode.pull(target, [0], prefill.offer(source, [0]).source)
        return pull.wait(WAIT_S), pull.path

    assert path_of_a_pull() == ("done", "packed")
    eventually(lambda: f"it is in {source_memory}, and the pool that pulls is" in nodes[1].log.read_text())
    assert path_of_a_pull() == ("done", "packed")
