"""Each peer's settings that are tried, and the processes that a contender runs in."""

import contextlib
import itertools
import multiprocessing
import os
import pkgutil
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

from peers.workloads import Pools, Side
from sidecar import Sidecar

OURS = "KVFerry"
PATIENCE_S = 180

# Each process is forked from one that has imported PyTorch, and has not yet used a GPU.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(["peers.ends"])


class ContenderError(Exception):
    pass


@dataclass(frozen=True)
class Driving:
    """What can be tuned without new processes."""

    initiator: Side
    """The target reads, and the source writes."""
    habits: Mapping[str, int] = field(default_factory=dict)
    """Keyword arguments of the initiator's `prepare`."""


PULLING = Driving(Side.TARGET)


@dataclass(frozen=True)
class Contender:
    peer: str
    setting: str
    end: str
    """The class, by name, since only its own process may load a peer's libraries."""
    arguments: tuple[object, ...]
    drivings: tuple[Driving, ...]
    environment: Mapping[str, str] = field(default_factory=dict)
    sidecar_pids: tuple[int, ...] = ()


def kvferry_on(sidecars: list[Sidecar]) -> Contender:
    urls, pids = zip(*((sidecar.url, sidecar.process.pid) for sidecar in sidecars), strict=True)
    return Contender(OURS, "defaults", "peers.kvferry_end:Ends", urls, (PULLING,), sidecar_pids=pids)


def peers_for(device: str, same_host: bool) -> list[Contender]:
    return [*_nixl(device, same_host), *_mooncake(device, same_host)]


def _drivings(habit: str, *values: int) -> tuple[Driving, ...]:
    return tuple(Driving(side, {habit: value}) for side in Side for value in values)


def _nixl(device: str, same_host: bool) -> Iterator[Contender]:
    # A caller that spins hears of the end first, but takes a core from the progress threads.
    drivings = _drivings("poll_pause_us", 100, 0)
    environment = {"UCX_RCACHE_MAX_UNRELEASED": "1024", "UCX_NET_DEVICES": "lo", "FI_TCP_IFACE": "lo"}
    environment["NIXL_LOG_LEVEL"] = "ERROR"
    if not same_host:
        environment["UCX_TLS"] = "tcp" if device == "cpu" else "tcp,cuda_copy"
        yield Contender(
            "NIXL libfabric", "defaults", "peers.nixl_end:Agent", ("LIBFABRIC", 0, 0), drivings, environment
        )
    for threads, delay_us in ((0, 0), (0, 1000), (4, 1000), (8, 1000)):
        setting = f"{threads} threads, progress delay {delay_us} us"
        yield Contender("NIXL", setting, "peers.nixl_end:Agent", ("UCX", threads, delay_us), drivings, environment)


def _mooncake(device: str, same_host: bool) -> Iterator[Contender]:
    # All workers' batches must fit its queue, of at most 65,535.
    drivings = _drivings("batch", 640, 6000)
    common = {"MC_TCP_BIND_ADDRESS": "127.0.0.1", "MC_LOG_LEVEL": "ERROR"}
    if same_host:
        # Its mode for host memory needs an allocator that its Python module lacks.
        if device != "cpu":
            nvlink = common | {"MC_INTRANODE_NVLINK": "1"}
            yield Contender(
                "Mooncake", "nvlink_intra", "peers.mooncake_end:Engine", ("nvlink_intra",), drivings, nvlink
            )
        return
    for lanes, threads, slice_kib in ((1, 1, 1024), (4, 1, 64), (4, 4, 1024), (16, 8, 1024)):
        environment = common | {
            "MC_FORCE_TCP": "1",
            "MC_TCP_ENABLE_CONNECTION_POOL": "1",
            "MC_TCP_MAX_QUEUED_TRANSFERS_PER_PEER": "65535",
            "MC_TCP_LANES_PER_PEER": str(lanes),
            "MC_NUM_TCP_IO_THREADS": str(threads),
            "MC_TCP_SLICE_SIZE": str(slice_kib << 10),
        }
        setting = f"{lanes} lanes, {threads} threads, slices of {slice_kib} KiB"
        yield Contender("Mooncake", setting, "peers.mooncake_end:Engine", ("tcp",), drivings, environment)


def _serve(pipe: Connection, log: str, contender: Contender, arguments: tuple[object, ...]) -> None:
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream.fileno())
    os.environ.update(contender.environment)
    try:
        end = pkgutil.resolve_name(contender.end)(*arguments, *contender.arguments)
        while True:
            method, arguments = pipe.recv()
            pipe.send(getattr(end, method)(*arguments))
    except Exception as error:
        pipe.send(ContenderError(f"{type(error).__name__}: {error}"))


class Remote:
    """An `End` in a process of its own."""

    def __init__(self, contender: Contender, *arguments: object) -> None:
        self._pipe, theirs = _processes.Pipe()
        self._log = tempfile.NamedTemporaryFile("r", errors="replace")  # noqa: SIM115
        self._process = _processes.Process(target=_serve, args=(theirs, self._log.name, contender, arguments))
        self._process.start()
        theirs.close()
        self.pid = int(self._process.pid or 0)

    def call(self, method: str, *arguments: object) -> Any:
        try:
            with contextlib.suppress(BrokenPipeError):  # It may have said why before it ended.
                self._pipe.send((method, arguments))
            answer = self._pipe.recv() if self._pipe.poll(PATIENCE_S) else ContenderError(f"{method} did not return")
        except (EOFError, ConnectionResetError):
            answer = ContenderError(f"its process died in {method}")
        if isinstance(answer, ContenderError):
            raise ContenderError(f"{answer}. Its output ends: {self._log.read()[-600:]!r}")
        return answer

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._log.close()


@dataclass(frozen=True)
class Rig:
    contender: Contender
    pools: Pools
    ends: dict[Side, Remote]
    seeds: Iterator[int] = field(default_factory=itertools.count)

    def cpu_s(self) -> float:
        """Of all threads of its engines and sidecars. Linux makes a process's clock from its id."""
        pids = {end.pid for end in self.ends.values()} | set(self.contender.sidecar_pids)
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


@contextlib.contextmanager
def rig_for(contender: Contender, pools: Pools) -> Iterator[Rig]:
    with contextlib.ExitStack() as cleanup:

        def start(role: object) -> Remote:
            return cleanup.enter_context(contextlib.closing(Remote(contender, pools, role)))

        if contender.sidecar_pids:
            ends = dict.fromkeys(Side, start(f"kv-{time.monotonic_ns()}"))
        else:
            ends = {side: start(side) for side in Side}
        source, target = ends.values()
        source.call("meet", target.call("greeting"))
        target.call("meet", source.call("greeting"))
        yield Rig(contender, pools, ends)
