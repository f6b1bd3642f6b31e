"""How much transfers over loopback tcp slow an engine that is busy on the same GPU."""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

from engines import Engines, Shape, two_clients

ROUNDS = 5
IN_FLIGHT = 2
BLOCK_LISTS = 16
SETTLE_S = 0.4

Step = Callable[[], None]


@dataclass(frozen=True)
class Window:
    steps: int
    elapsed_s: float
    moved_bytes: int

    @property
    def steps_per_s(self) -> float:
        return self.steps / self.elapsed_s

    @property
    def gb_per_s(self) -> float:
        return self.moved_bytes / self.elapsed_s / 1e9


class ModelStep:
    """Matrix products of a 70B model's width, replayed as a CUDA graph and awaited, as an engine's step is."""

    def __init__(self, batch: int, layers: int) -> None:
        weights = [torch.randn(8192, 8192, dtype=torch.bfloat16, device="cuda") for _ in range(8)]
        activations = torch.randn(batch, 8192, dtype=torch.bfloat16, device="cuda")
        output = activations @ weights[0]
        self._kept_alive = weights, activations, output
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            for layer in range(layers):
                torch.matmul(activations, weights[layer % len(weights)], out=output)

    def __call__(self) -> None:
        self.graph.replay()
        torch.cuda.synchronize()


def model_steps() -> dict[str, ModelStep]:
    return {"prefilling": ModelStep(4096, 32), "decoding": ModelStep(32, 400)}


def keep_stepping(step: Step, duration_s: float) -> int:
    end = time.perf_counter() + duration_s
    steps = 0
    while time.perf_counter() < end:
        step()
        steps += 1
    return steps


def run_window(step: Step, engines: Engines, in_flight: int, window_s: float) -> Window:
    """Between its steps, the thread keeps that many requests moving. Their blocks differ, so stale ones would show."""
    supplies = [itertools.cycle([engines.shuffled(half) for _ in range(BLOCK_LISTS)]) for half in range(in_flight)]
    requests = [next(supply) for supply in supplies]
    keep_stepping(step, SETTLE_S)  # After a rest, as during the last check, a GPU runs faster than it can keep up.
    pulls = [engines.start(blocks) for blocks in requests]
    steps = moved_bytes = 0
    start = time.perf_counter()
    while (elapsed_s := time.perf_counter() - start) < window_s:
        step()
        steps += 1
        for half, pull in enumerate(pulls):
            if pull.state == "done":
                moved_bytes += pull.bytes
                requests[half] = next(supplies[half])
                pulls[half] = engines.start(requests[half])
    for pull, blocks in zip(pulls, requests, strict=True):
        engines.check(pull, blocks)
    return Window(steps, elapsed_s, moved_bytes)


def speed_kept(step: Step, engines: Engines, window_s: float) -> str:
    run_window(step, engines, IN_FLIGHT, window_s)
    rounds = [[run_window(step, engines, in_flight, window_s) for in_flight in (0, IN_FLIGHT)] for _ in range(ROUNDS)]
    kept = sorted(100 * moving.steps_per_s / alone.steps_per_s for alone, moving in rounds)
    gb_per_s = statistics.median(moving.gb_per_s for _, moving in rounds)
    return f"{statistics.median(kept):.1f}% ({kept[0]:.1f} to {kept[-1]:.1f}) while {gb_per_s:.2f} GB/s move"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--per-layer", action="store_true", help="allocate each layer apart, and not as one slab")
    parser.add_argument("--window-s", type=float, default=2)
    options = parser.parse_args()
    steps = model_steps()
    # A real engine's GPU holds one end. With one GPU, the other end can only be in host memory.
    cases = {
        "sends": ("cuda", "cpu", ["prefilling"]),
        "receives": ("cpu", "cuda", ["decoding"]),
        "does both": ("cuda", "cuda", list(steps)),
    }
    with two_clients() as clients:
        for role, (source, target, phases) in cases.items():
            engines = Engines(clients, Shape(per_layer=options.per_layer), 8192, source, target)
            for phase in phases:
                print(f"A GPU that {role} while {phase} keeps {speed_kept(steps[phase], engines, options.window_s)}")
            engines.close()


if __name__ == "__main__":
    main()
