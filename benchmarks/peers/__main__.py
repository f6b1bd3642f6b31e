"""KVFerry, NIXL and Mooncake, on the same shuffled blocks and the same cores, with the bytes checked."""

import argparse
import dataclasses
import importlib.metadata
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import torch

from peers.contenders import OURS, kvferry_on, peers_for
from peers.contest import Contest
from peers.measure import Result
from peers.report import report
from peers.workloads import SHAPES, TRACE_SHAPE, Shape, Side, Workload, replay_of
from sidecar import LAUNCHER, sidecars

MAIN_SHAPE = SHAPES["llama-70b-tp8"]
LONG_TOKENS = 81_920
TRACE_POOL_TOKENS = 200_000


def has_room(shape: Shape, tokens: int, device: str) -> bool:
    if device == "cpu":
        total_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    else:
        total_bytes = torch.cuda.get_device_properties(0).total_memory
    return tokens * sum(map(shape.token_bytes, Side)) < total_bytes / 2


def results_of(contest: Contest, options: argparse.Namespace) -> Iterator[Result]:
    yield from contest.first_requests(MAIN_SHAPE, 8192)
    contest.warm_up(MAIN_SHAPE, options.warm_up)
    for shape in (SHAPES[name] for name in options.shapes):
        short, long = [Workload("128 tokens", (128,))], [Workload("8k tokens", (8192,))]
        if shape is MAIN_SHAPE:
            short.insert(0, Workload("one block", (1,)))
            long.append(Workload("64 at once", (256,) * 64))
        if not options.same_host and has_room(shape, LONG_TOKENS, options.device):
            long.append(Workload("80k tokens", (LONG_TOKENS,)))
        yield from contest.run(shape, short, long, max(sum(workload.tokens) for workload in long))
    if options.trace:
        yield from contest.run(TRACE_SHAPE, [], [replay_of(options.trace, options.trace_requests)], TRACE_POOL_TOKENS)
    else:
        print("No trace is replayed: give one with --trace.", file=sys.stderr)


def ceilings_for(results: list[Result]) -> dict[int, float]:
    sizes = sorted({each.size_bytes for each in results if each.peer == OURS and each.workload != "trace"})
    command = [str(LAUNCHER.parent.parent / "tools/bench-java"), "Ceiling", *map(str, sizes)]
    return dict(zip(sizes, map(float, subprocess.check_output(command).split()), strict=True))


def versions() -> dict[str, str]:
    installed = importlib.metadata.distributions()
    return {each.name: each.version for each in installed if each.name.startswith(("nixl", "mooncake"))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--same-host", action="store_true", help="let every contender use its shortcuts, and not tcp")
    parser.add_argument("--shapes", nargs="*", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--trace", type=Path, help="one of Mooncake's traces, such as conversation_trace.jsonl")
    parser.add_argument("--trace-requests", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=2, help="of transfers for each figure")
    parser.add_argument("--patience-s", type=float, default=15, help="for one of a peer's requests")
    parser.add_argument("--finalists", type=int, default=3, help="of a peer's settings, for each long workload")
    parser.add_argument("--warm-up", type=int, default=15_000, help="small requests for KVFerry, after its first")
    parser.add_argument("--json", type=Path, help="where to save the results, for peers.chart")
    options = parser.parse_args()

    results = []
    with sidecars(2, *(f"--kvferry.same-{what}={options.same_host}" for what in ("host", "gpu"))) as nodes:
        peers = peers_for(options.device, options.same_host)
        contest = Contest(
            kvferry_on(nodes), peers, options.device, options.seconds, options.patience_s, options.finalists
        )
        for result in results_of(contest, options):
            print(result.shape, result.workload, result.peer, f"{result.gb_per_s:.3g} GB/s", sep=", ", file=sys.stderr)
            results.append(result)
            if options.json:
                options.json.write_text(json.dumps([dataclasses.asdict(each) for each in results]))
    print(*report(results, {} if options.same_host else ceilings_for(results)), sep="\n")
    print(f"{os.cpu_count()} cores, {versions()}")
    for name, cause in contest.refusals.items():
        print(f"{name} could not run: {cause}")


if __name__ == "__main__":
    main()
