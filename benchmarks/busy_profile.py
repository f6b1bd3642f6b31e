"""Where a busy engine's lost time goes, by the GPU's own record of its kernels."""

import argparse
import collections
import functools
import json
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from torch.profiler import ProfilerActivity, profile

from busy_engine import IN_FLIGHT, ROUNDS, SETTLE_S, Step, Window, keep_stepping, model_steps, run_window
from engines import Engines, Shape, two_clients
from plain_copies import PlainCopies

Spans = list[tuple[float, float]]
Run = Callable[[], Window]


class StepTime(NamedTuple):
    in_kernels_us: float
    between_kernels_us: float
    between_steps_us: float


def kernels_by_step(trace: Path) -> list[Spans]:
    events = json.loads(trace.read_bytes())["traceEvents"]
    replays = {event["args"]["correlation"] for event in events if event["name"].startswith("cudaGraphLaunch")}
    steps: dict[int, Spans] = collections.defaultdict(list)
    for event in events:
        if event.get("cat") in {"kernel", "gpu_memset"} and event["args"]["correlation"] in replays:
            steps[event["args"]["correlation"]].append((event["ts"], event["ts"] + event["dur"]))
    return sorted(sorted(kernels) for kernels in steps.values())


def covered_us(spans: Spans) -> float:
    """A kernel may start before the one before it ends."""
    total_us = reached_us = 0.0
    for start_us, end_us in spans:
        total_us += max(0.0, end_us - max(start_us, reached_us))
        reached_us = max(reached_us, end_us)
    return total_us


def mean_step(steps: list[Spans]) -> StepTime:
    whole = steps[:-1]
    period_us = (steps[-1][0][0] - steps[0][0][0]) / len(whole)
    span_us = statistics.mean(kernels[-1][1] - kernels[0][0] for kernels in whole)
    in_kernels_us = statistics.mean(covered_us(kernels) for kernels in whole)
    return StepTime(in_kernels_us, span_us - in_kernels_us, period_us - span_us)


def profiled(run: Run) -> tuple[StepTime, Window]:
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        window = run()
    with tempfile.TemporaryDirectory() as directory:
        trace = Path(directory, "trace.json")
        profiler.export_chrome_trace(str(trace))
        return mean_step(kernels_by_step(trace)[-window.steps :]), window


def compare(title: str, alone: Run, loaded: Run, rounds: int) -> float:
    """Prints a row of the time that the load adds to a step, and returns the load's GB/s."""
    pairs = [(profiled(alone)[0], *profiled(loaded)) for _ in range(rounds)]
    added = [
        [100 * (now - was) / sum(before) for was, now in zip(before, after, strict=True)] for before, after, _ in pairs
    ]
    shares = " | ".join(f"{statistics.median(part):.1f}%" for part in zip(*added, strict=True))
    totals = sorted(sum(parts) for parts in added)
    step_ms = statistics.median(sum(before) for before, _, _ in pairs) / 1e3
    gb_per_s = statistics.median(window.gb_per_s for _, _, window in pairs)
    print(f"| {title} | {step_ms:.1f} | {gb_per_s:.1f} | {shares} | {totals[0]:.1f} to {totals[-1]:.1f}% |")
    return gb_per_s


def beside_copies(step: Step, copies: PlainCopies, gb_per_s: float, window_s: float) -> Window:
    keep_stepping(step, SETTLE_S)
    with copies.running(gb_per_s):
        steps = keep_stepping(step, window_s)
    return Window(steps, copies.elapsed_s, copies.moved_bytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--window-s", type=float, default=1)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    options = parser.parse_args()
    steps = model_steps()
    print("| Load | Step, ms | GB/s | In kernels | Between kernels | Between steps | Range of the sum |")
    print("|---|---|---|---|---|---|---|")
    with two_clients() as clients:
        for phase, source, target in (("decoding", "cpu", "cuda"), ("prefilling", "cuda", "cpu")):
            engines = Engines(clients, Shape(), 8192, source, target)
            alone, moving = (
                functools.partial(run_window, steps[phase], engines, in_flight, options.window_s)
                for in_flight in (0, IN_FLIGHT)
            )
            moving()
            gb_per_s = compare(f"KVFerry, {phase}", alone, moving, options.rounds)
            with PlainCopies(source, target) as copies:
                copying = functools.partial(beside_copies, steps[phase], copies, gb_per_s, options.window_s)
                compare(f"Plain copies, {phase}", alone, copying, options.rounds)
            engines.close()


if __name__ == "__main__":
    main()
