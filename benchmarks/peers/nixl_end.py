"""NIXL, driven as vLLM's connector drives it: descriptors for whole pools once, and then indices."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import nixl
import numpy

from peers.ends import End, Moving
from peers.workloads import Pools, Request, Side


@dataclass(frozen=True)
class _Transfer:
    agent: Any
    handle: Any
    poll_pause_s: float

    def has_ended(self, wait_s: float) -> bool:
        deadline_s = time.perf_counter() + wait_s
        while (state := self.agent.check_xfer_state(self.handle)) == "PROC":
            if time.perf_counter() >= deadline_s:
                return False
            if self.poll_pause_s:
                time.sleep(self.poll_pause_s)
        if state != "DONE":
            raise RuntimeError(f"the transfer ended as {state}")
        self.agent.release_xfer_handle(self.handle)
        return True


class Agent(End):
    def __init__(self, pools: Pools, side: Side, backend: str, threads: int, progress_delay_us: int) -> None:
        super().__init__(pools)
        self._side = side
        self._address = self.allocate(side).data_ptr()
        self._kind = "DRAM" if pools.device == "cpu" else "VRAM"
        settings = nixl.nixl_agent_config(
            backends=[backend], num_threads=threads, prog_thread_delay_us=progress_delay_us
        )
        self._agent = nixl.nixl_agent(side.name, settings)
        if backend not in self._agent.backends:
            raise RuntimeError(f"NIXL cannot load its {backend} backend")
        self._agent.register_memory([(self._address, pools.size_bytes(side), 0, "")], self._kind)

    def greeting(self) -> tuple[bytes, int]:
        return self._agent.get_agent_metadata(), self._address

    def meet(self, greeting: tuple[bytes, int]) -> None:
        self._other = Side.TARGET if self._side is Side.SOURCE else Side.SOURCE
        self._local = self._describe("NIXL_INIT_AGENT", self._address, self._side)
        self._remote = self._describe(self._agent.add_remote_agent(greeting[0]), greeting[1], self._other)

    def _describe(self, agent: str, address: int, side: Side) -> Any:
        size_bytes = self.pools.shape.fragment_bytes
        strided = [[address, size_bytes, 0, size_bytes, self.pools.size_bytes(side) // size_bytes]]
        return self._agent.prep_xfer_dlist(agent, numpy.array(strided, numpy.uint64), self._kind)

    def prepare(self, request: Request, **habits: int) -> Callable[[], Moving]:
        operation = "WRITE" if self._side is Side.SOURCE else "READ"
        here, there = (self.pools.fragments(request, side) for side in (self._side, self._other))

        def start() -> Moving:
            handle = self._agent.make_prepped_xfer(operation, self._local, here, self._remote, there)
            self._agent.transfer(handle)
            return _Transfer(self._agent, handle, habits["poll_pause_us"] / 1e6)

        return start
