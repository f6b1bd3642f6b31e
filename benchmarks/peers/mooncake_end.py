"""Mooncake's Transfer Engine, driven as vLLM's connector drives it: merged lists, in blocking calls on a pool."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

import numpy
from mooncake.engine import TransferEngine

from peers.ends import End, Moving
from peers.workloads import Pools, Request, Side

WORKERS = 10


@dataclass(frozen=True)
class _Call:
    future: Future[None]

    def has_ended(self, wait_s: float) -> bool:
        return bool(wait([self.future], wait_s).done) and self.future.result() is None


class Engine(End):
    def __init__(self, pools: Pools, side: Side, protocol: str) -> None:
        super().__init__(pools)
        self._side = side
        self._address = self.allocate(side).data_ptr()
        self._workers = ThreadPoolExecutor(WORKERS)
        self._engine = TransferEngine()
        _require(self._engine.initialize("127.0.0.1", "P2PHANDSHAKE", protocol, ""), "initialize")
        _require(self._engine.batch_register_memory([self._address], [pools.size_bytes(side)]), "register")

    def greeting(self) -> tuple[str, int]:
        return f"127.0.0.1:{self._engine.get_rpc_port()}", self._address

    def meet(self, greeting: tuple[str, int]) -> None:
        self._peer, self._peers_address = greeting

    def prepare(self, request: Request, **habits: int) -> Callable[[], Moving]:
        writes = self._side is Side.SOURCE
        call = self._engine.batch_transfer_sync_write if writes else self._engine.batch_transfer_sync_read
        sent, taken = (self.pools.fragments(request, side).astype(numpy.int64) for side in Side)
        here, there = (sent, taken) if writes else (taken, sent)
        starts = numpy.flatnonzero(numpy.r_[True, (numpy.diff(here) != 1) | (numpy.diff(there) != 1)])
        size_bytes = self.pools.shape.fragment_bytes
        columns = (
            self._address + here[starts] * size_bytes,
            self._peers_address + there[starts] * size_bytes,
            numpy.diff(starts, append=len(here)) * size_bytes,
        )
        step = habits["batch"]
        batches = [[column[at : at + step].tolist() for column in columns] for at in range(0, len(starts), step)]

        def move() -> None:
            for batch in batches:
                _require(call(self._peer, *batch), "transfer")

        return lambda: _Call(self._workers.submit(move))


def _require(result: int, step: str) -> None:
    if result:
        raise RuntimeError(f"Mooncake's {step} returned {result}")
