"""What a contender does in one engine's process, and how that is timed and checked."""

import abc
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy
import torch

from peers.workloads import WORD_BYTES, Pools, Request, Side

CHECKED_AT_ONCE_BYTES = 16 << 20
LONGEST_PAUSE_S = 0.001


class Moving(Protocol):
    def has_ended(self, wait_s: float) -> bool:
        """Raises if it has failed."""


@dataclass(frozen=True)
class Round:
    latencies_s: list[float]
    callers_s: list[float]
    """How long each call that started a request kept its thread."""
    elapsed_s: float


class End(abc.ABC):
    def __init__(self, pools: Pools) -> None:
        self.pools = pools
        self.memory: dict[Side, torch.Tensor] = {}

    def allocate(self, side: Side, host_array: Callable[..., Any] = numpy.empty) -> torch.Tensor:
        """Each of the source's words holds its own number. NumPy asks for huge pages, which PyTorch does not."""
        words = self.pools.size_bytes(side) // WORD_BYTES
        if self.pools.device == "cpu":
            memory = torch.from_numpy(host_array((words,), numpy.int64))
        else:
            memory = torch.empty(words, dtype=torch.int64, device=self.pools.device)
        self.memory[side] = torch.arange(words, out=memory) if side is Side.SOURCE else memory.fill_(-1)
        self._finish_gpu_work()
        return memory

    def _finish_gpu_work(self) -> None:
        if self.pools.device != "cpu":
            torch.cuda.synchronize()

    def greeting(self) -> Any:
        return None

    @abc.abstractmethod
    def meet(self, greeting: Any) -> None:
        """Takes what the other end said of itself."""

    @abc.abstractmethod
    def prepare(self, request: Request, **habits: int) -> Callable[[], Moving]:
        """Does what is not timed, and returns the call that is."""

    def describe_rounds(self) -> str:
        """How those since the last call were moved."""
        return "write" if Side.SOURCE in self.memory else "read"

    def load(self, requests: list[Request], habits: Mapping[str, int]) -> None:
        self._loaded = requests, [self.prepare(request, **habits) for request in requests]

    def play(self) -> Round:
        """A request is timed from its arrival, so one that has to wait for an earlier call pays for that."""
        requests, starters = self._loaded
        moving: dict[int, Moving] = {}
        latencies_s, callers_s = [], []
        upcoming = 0
        start_s = time.perf_counter()

        def now_s() -> float:
            return time.perf_counter() - start_s

        while moving or upcoming < len(requests):
            is_free = upcoming < len(requests) and requests[upcoming].reuses <= next(iter(moving), upcoming)
            if is_free and (not moving or requests[upcoming].arrival_s <= now_s()):
                if (early_s := requests[upcoming].arrival_s - now_s()) > 0:
                    time.sleep(early_s)
                called_s = now_s()
                moving[upcoming] = starters[upcoming]()
                callers_s.append(now_s() - called_s)
                upcoming += 1
            # With nothing else to look at, it waits as an engine's thread would.
            is_alone = len(moving) == 1 and upcoming == len(requests)
            is_due = upcoming < len(requests) and is_free and requests[upcoming].arrival_s <= now_s()
            wait_s = 1 if is_alone else 0 if is_due else LONGEST_PAUSE_S
            for number in list(moving)[: 1 if is_due else None]:
                if moving[number].has_ended(wait_s):
                    latencies_s.append(now_s() - requests[number].arrival_s)
                    del moving[number]
                wait_s = 0
        return Round(latencies_s, callers_s, now_s())

    def check(self, requests: list[Request]) -> None:
        """Looks at every word of the requests whose blocks no later one has taken."""
        fragment_words = self.pools.shape.fragment_bytes // WORD_BYTES
        target = self.memory[Side.TARGET].view(-1, fragment_words)
        within = torch.arange(fragment_words, device=target.device)
        at_once = max(1, CHECKED_AT_ONCE_BYTES // self.pools.shape.fragment_bytes)
        for request in requests[requests[-1].reuses :]:
            sent, taken = (torch.from_numpy(self.pools.fragments(request, side)).to(target.device) for side in Side)
            for origins, places in zip(torch.split(sent.long(), at_once), torch.split(taken, at_once), strict=True):
                if not torch.equal(target.index_select(0, places), origins[:, None] * fragment_words + within):
                    raise RuntimeError("wrong bytes arrived")
        self._finish_gpu_work()
