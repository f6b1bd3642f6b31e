"""Where a busy engine's lost time goes, beside KVFerry and beside two controls."""

import argparse
import contextlib
import functools
import statistics

from busy_engine import IN_FLIGHT, ROUNDS, SETTLE_S, ModelStep, Step, Window, keep_stepping, model_steps, run_window
from engines import Clients, Engines, Shape, two_clients
from plain_copies import PlainCopies
from step_clocks import Clock, Run, by_events, by_kernels

CLOCKS: dict[str, Clock] = {"kernels": by_kernels, "events": by_events}


def compare(title: str, step: ModelStep, alone: Run, loaded: Run, options: argparse.Namespace) -> float:
    """Prints the time that the load adds to each part of a step, and returns the load's GB/s."""
    clock = CLOCKS[options.clock]
    rounds = [(clock(step, alone)[0], *clock(step, loaded)) for _ in range(options.rounds)]
    added = [{part: 100 * (now[part] - was[part]) / sum(was.values()) for part in was} for was, now, _ in rounds]
    shares = ", ".join(f"{part} {statistics.median(each[part] for each in added):.1f}%" for part in added[0])
    totals = sorted(sum(each.values()) for each in added)
    gb_per_s = statistics.median(window.gb_per_s for _, _, window in rounds)
    print(f"{title}, {gb_per_s:.1f} GB/s: {shares}. In all, {totals[0]:.1f} to {totals[-1]:.1f}%.")
    return gb_per_s


def beside_copies(step: Step, copies: PlainCopies, gb_per_s: float, window_s: float) -> Window:
    keep_stepping(step, SETTLE_S)
    with copies.running(gb_per_s):
        steps = keep_stepping(step, window_s)
    return Window(steps, copies.elapsed_s, copies.moved_bytes)


def profile_phase(phase: str, step: ModelStep, clients: Clients, options: argparse.Namespace) -> None:
    def beside(engines: Engines, in_flight: int) -> Run:
        return functools.partial(run_window, engines=engines, in_flight=in_flight, window_s=options.window_s)

    ends = ("cpu", "cuda") if phase == "decoding" else ("cuda", "cpu")
    for load, devices in (("KVFerry in host memory alone", ("cpu", "cpu")), ("KVFerry", ends)):
        with contextlib.closing(Engines(clients, Shape(), 8192, *devices)) as engines:
            alone, moving = beside(engines, 0), beside(engines, IN_FLIGHT)
            moving(step)
            gb_per_s = compare(f"{load}, {phase}", step, alone, moving, options)
    with PlainCopies(*ends) as copies:
        copying = functools.partial(beside_copies, copies=copies, gb_per_s=gb_per_s, window_s=options.window_s)
        compare(f"Plain copies, {phase}", step, alone, copying, options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clock", choices=CLOCKS, default="kernels")
    parser.add_argument("--window-s", type=float, default=1)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    options = parser.parse_args()
    with two_clients() as clients:
        for phase, step in model_steps().items():
            profile_phase(phase, step, clients, options)


if __name__ == "__main__":
    main()
