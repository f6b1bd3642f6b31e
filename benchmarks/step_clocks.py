"""Two ways to divide the time of an engine's mean step into parts, each by the GPU's own clock."""

import collections
import json
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from torch.profiler import ProfilerActivity, profile

from busy_engine import ModelStep, Step, Window

Spans = list[tuple[float, float]]
Run = Callable[[Step], Window]
MicrosByPart = dict[str, float]
Clock = Callable[[ModelStep, Run], tuple[MicrosByPart, Window]]


def by_kernels(step: ModelStep, run: Run) -> tuple[MicrosByPart, Window]:
    """The profiler sees each kernel, but distorts the time between steps."""
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        window = run(step)
    with tempfile.TemporaryDirectory() as directory:
        trace = Path(directory, "trace.json")
        profiler.export_chrome_trace(str(trace))
        *whole, last = _kernels_by_step(trace)[-window.steps :]
    period_us = (last[0][0] - whole[0][0][0]) / len(whole)
    span_us = statistics.mean(kernels[-1][1] - kernels[0][0] for kernels in whole)
    busy_us = statistics.mean(_covered_us(kernels) for kernels in whole)
    return {"In kernels": busy_us, "Between kernels": span_us - busy_us, "Between steps": period_us - span_us}, window


def by_events(step: ModelStep, run: Run) -> tuple[MicrosByPart, Window]:
    """An event on each side of the graph costs little, but counts its launch as part of the step."""
    spans = []

    def between_events() -> None:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]
        start.record()
        step.graph.replay()
        end.record()
        torch.cuda.synchronize()
        spans.append((start, end))

    window = run(between_events)
    *whole, last = spans[-window.steps :]
    period_us = 1e3 * whole[0][0].elapsed_time(last[0]) / len(whole)
    span_us = 1e3 * statistics.mean(start.elapsed_time(end) for start, end in whole)
    return {"Within a step": span_us, "Between steps": period_us - span_us}, window


def _kernels_by_step(trace: Path) -> list[Spans]:
    events = json.loads(trace.read_bytes())["traceEvents"]
    replays = {event["args"]["correlation"] for event in events if event["name"].startswith("cudaGraphLaunch")}
    steps: dict[int, Spans] = collections.defaultdict(list)
    for event in events:
        if event.get("cat") in {"kernel", "gpu_memset"} and event["args"]["correlation"] in replays:
            steps[event["args"]["correlation"]].append((event["ts"], event["ts"] + event["dur"]))
    return sorted(sorted(kernels) for kernels in steps.values())


def _covered_us(spans: Spans) -> float:
    """A kernel may start before the one before it ends."""
    total_us = reached_us = 0.0
    for start_us, end_us in spans:
        total_us += max(0.0, end_us - max(start_us, reached_us))
        reached_us = max(reached_us, end_us)
    return total_us
