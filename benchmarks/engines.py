"""One rank of Llama-70B at each end, as PyTorch tensors attached to two sidecars."""

import contextlib
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass

import torch

import kvferry
from sidecar import sidecars

LAYERS, HEAD_DIM = 80, 128
TOKEN_BYTES = LAYERS * 2 * HEAD_DIM * 2
MIN_POOL_TOKENS = 32_768

Clients = tuple[kvferry.Client, kvferry.Client]
BlockLists = tuple[list[int], list[int]]


@dataclass(frozen=True)
class Shape:
    """Decode is at TP8, with one KV head. The order starts with L."""

    order: str = "LBHNK"
    block_tokens: int = 16
    prefill_heads: int = 1
    per_layer: bool = False
    """Whether each layer is an allocation of its own."""


@contextlib.contextmanager
def two_clients(*properties: str) -> Iterator[Clients]:
    torch.set_num_threads(1)  # After a check, its idle workers would spin on the cores that the sidecars need.
    with (
        sidecars(2, *properties) as (prefill, decode),
        kvferry.Client(prefill.url) as offering,
        kvferry.Client(decode.url) as pulling,
    ):
        yield offering, pulling


class Engines:
    """A prefill engine's pool and a decode engine's."""

    def __init__(self, clients: Clients, shape: Shape, tokens: int, device: str, target_device: str = "") -> None:
        self.prefill, self.decode = clients
        self.shape = shape
        self.request_blocks = tokens // shape.block_tokens
        self.request_bytes = self.request_blocks * shape.block_tokens * TOKEN_BYTES
        self.blocks = max(MIN_POOL_TOKENS // shape.block_tokens, 2 * self.request_blocks)
        self.source, self.source_pool = self._attach(self.prefill, shape.prefill_heads, device)
        self.target, self.target_pool = self._attach(self.decode, 1, target_device or device)

    def _attach(self, client: kvferry.Client, heads: int, device: str) -> tuple[list[torch.Tensor], kvferry.Pool]:
        sizes = {"B": self.blocks, "K": 2, "H": heads, "N": self.shape.block_tokens}

        def noise(*layers: int) -> torch.Tensor:
            shape = (*layers, *(sizes[axis] for axis in self.shape.order[1:]), HEAD_DIM // 4)
            return torch.empty(shape, dtype=torch.int64, device=device).random_()

        layers = [noise() for _ in range(LAYERS)] if self.shape.per_layer else list(noise(LAYERS))
        if layers[0].is_cuda:
            torch.cuda.synchronize()
        return layers, client.attach("kv", layers, order=self.shape.order, model="llama-70b", kv_heads=8)

    def close(self) -> None:
        self.source_pool.close()
        self.target_pool.close()
        del self.source, self.target
        torch.cuda.empty_cache()  # Or the next layers would be cut from these slabs.

    def warm_up(self, requests: int) -> None:
        """A JVM takes thousands of calls to compile the code that serves them."""
        for _ in range(requests):
            offer = self.prefill.offer(self.source_pool, [0], tokens=1, complete=False)
            pull = self.decode.pull(self.target_pool, [0], offer.source)
            offer.mark_ready(layers=1)
            offer.complete()
            pull.wait()
            offer.wait()

    def shuffled(self, half: int = 0) -> BlockLists:
        """Two requests in flight take different halves of the target."""
        count = self.request_blocks
        return random.sample(range(self.blocks), count), random.sample(range(half, self.blocks, 2), count)

    def start(self, blocks: BlockLists) -> kvferry.Pull:
        return self.decode.pull(self.target_pool, blocks[1], self.prefill.offer(self.source_pool, blocks[0]).source)

    def check(self, pull: kvferry.Pull, blocks: BlockLists) -> None:
        if pull.wait() != "done":
            raise RuntimeError(f"the pull failed: {pull.error}")
        block_axis, head_axis = (self.shape.order.index(axis) - 1 for axis in "BH")
        offered, pulled = (
            torch.tensor(ids, device=pool[0].device)
            for ids, pool in zip(blocks, (self.source, self.target), strict=True)
        )
        for source, target in zip(self.source, self.target, strict=True):
            expected = source.narrow(head_axis, 0, 1).index_select(block_axis, offered)
            if not torch.equal(expected.to(target.device), target.index_select(block_axis, pulled)):
                raise RuntimeError("the pull delivered wrong bytes")

    def timed_request_s(self) -> float:
        blocks = self.shuffled()
        start = time.perf_counter()
        pull = self.start(blocks)
        pull.wait()
        elapsed_s = time.perf_counter() - start
        self.check(pull, blocks)
        return elapsed_s
