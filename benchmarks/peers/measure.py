"""Plays one workload on one rig, and sums it up."""

import itertools
import statistics
from dataclasses import dataclass

import numpy

from peers.contenders import Driving, Rig
from peers.ends import Round
from peers.workloads import Side, Workload

MAX_ROUNDS = 1000


@dataclass(frozen=True)
class Result:
    shape: str
    workload: str
    peer: str
    setting: str
    size_bytes: int
    """Of one round."""
    requests: int
    gb_per_s: float
    p50_ms: float
    p99_ms: float
    cpu_s_per_gib: float
    caller_us: float
    stands_in: bool = False
    """Whether these are a shorter request's figures, since this one would have taken too long."""

    @property
    def speed(self) -> float:
        """A trace has its own pace, so there it is the 99th percentile of time that counts."""
        return 1 / self.p99_ms if self.workload == "trace" else self.gb_per_s


def size_bytes_of(workload: Workload, rig: Rig) -> int:
    shape = rig.pools.shape
    return sum(map(shape.blocks_for, workload.tokens)) * shape.block_tokens * shape.token_bytes()


def measure(rig: Rig, driving: Driving, workload: Workload, seconds: float) -> Result:
    """Plays rounds with new block lists until they have taken that long, and checks the bytes of the last."""
    initiator = rig.ends[driving.initiator]
    rounds: list[Round] = []
    cpu_s = 0.0
    for seed in itertools.count(next(rig.seeds) * MAX_ROUNDS):
        requests = rig.pools.requests(workload.tokens, seed, workload.arrivals_s)
        initiator.call("load", requests, driving.habits)
        before_s = rig.cpu_s()
        rounds.append(initiator.call("play"))
        cpu_s += rig.cpu_s() - before_s
        if sum(played.elapsed_s for played in rounds) >= seconds or len(rounds) == MAX_ROUNDS:
            break
    rig.ends[Side.TARGET].call("check", requests)
    size_bytes = size_bytes_of(workload, rig)
    latencies_ms = [1e3 * latency_s for played in rounds for latency_s in played.latencies_s]
    habits = (f"{name} {value}" for name, value in driving.habits.items())
    return Result(
        shape=rig.pools.shape.name,
        workload=workload.name,
        peer=rig.contender.peer,
        setting=", ".join((rig.contender.setting, *habits, initiator.call("describe_rounds"))),
        size_bytes=size_bytes,
        requests=len(latencies_ms),
        gb_per_s=size_bytes / statistics.median(played.elapsed_s for played in rounds) / 1e9,
        p50_ms=statistics.median(latencies_ms),
        p99_ms=float(numpy.percentile(latencies_ms, 99)),
        cpu_s_per_gib=cpu_s / (len(rounds) * size_bytes / 2**30),
        caller_us=1e6 * statistics.median(caller_s for played in rounds for caller_s in played.callers_s),
    )
