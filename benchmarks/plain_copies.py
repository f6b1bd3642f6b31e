"""Another process that only copies contiguous bytes to or from VRAM: the least that any transfer must do."""

import contextlib
import multiprocessing
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection

import torch

COPY_BYTES = 4 << 20
BUFFER_BYTES = 512 << 20
"""More than the GPU's cache, as a KV pool is."""


def _serve(orders: Connection, source_device: str, target_device: str) -> None:
    source, target = (
        torch.zeros(BUFFER_BYTES, dtype=torch.uint8, device=device, pin_memory=device == "cpu").view(-1, COPY_BYTES)
        for device in (source_device, target_device)
    )
    torch.cuda.synchronize()
    orders.send("ready")
    while gb_per_s := orders.recv():
        copies = 0
        start = time.perf_counter()
        while not orders.poll():
            if copies * COPY_BYTES < (time.perf_counter() - start) * gb_per_s * 1e9:
                target[copies % len(target)].copy_(source[copies % len(source)])
                copies += 1
        orders.recv()
        orders.send((copies * COPY_BYTES, time.perf_counter() - start))


class PlainCopies(contextlib.AbstractContextManager["PlainCopies"]):
    def __init__(self, source_device: str, target_device: str) -> None:
        context = multiprocessing.get_context("spawn")
        self._orders, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, source_device, target_device), daemon=True)
        self._process.start()
        theirs.close()
        self._orders.recv()
        self.moved_bytes, self.elapsed_s = 0, 0.0

    @contextlib.contextmanager
    def running(self, gb_per_s: float) -> Iterator[None]:
        """Afterwards, `moved_bytes` and `elapsed_s` say what it did."""
        self._orders.send(gb_per_s)
        yield
        self._orders.send("stop")
        self.moved_bytes, self.elapsed_s = self._orders.recv()

    def __exit__(self, *_: object) -> None:
        self._process.terminate()
        self._process.join()
