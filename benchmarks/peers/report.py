"""Results as Markdown tables."""

import statistics
from collections.abc import Iterable, Iterator, Mapping

from peers.contenders import OURS
from peers.measure import Result

Row = dict[str, Result]


def rows_of(results: Iterable[Result]) -> dict[tuple[str, str], Row]:
    rows: dict[tuple[str, str], Row] = {}
    for result in results:
        rows.setdefault((result.shape, result.workload), {})[result.peer] = result
    return rows


def _best_peer(row: Row, peers: list[str]) -> Result | None:
    """There is none to compare with where one that might have been the best has failed."""
    others = [each for each in row.values() if each.peer != OURS]
    return max(others, key=lambda each: each.speed, default=None) if len(row) == len(peers) else None


def _ratio(row: Row, peers: list[str]) -> str:
    best = _best_peer(row, peers)
    return f"{row[OURS].speed / best.speed:.2f}x{'*' if best.stands_in else ''}" if best else ""


def _table(heads: list[str], lines: Iterable[list[str]]) -> Iterator[str]:
    yield ""
    for cells in (heads, ["---"] * len(heads), *lines):
        yield f"| {' | '.join(cells)} |"


def _rate(result: Result | None) -> str:
    return f"{result.gb_per_s:.3g}{'*' if result.stands_in else ''}" if result else ""


def report(results: list[Result], ceilings: Mapping[int, float]) -> Iterator[str]:
    rows = rows_of(results)
    peers = sorted({result.peer for result in results})
    yield from _table(
        ["Shape", "Workload", "Contender", "GB/s", "p50, ms", "p99", "CPU s/GiB", "Caller, us", "Requests", "Setting"],
        (
            [
                *(*key, each.peer, _rate(each)),
                *(f"{value:.2f}" for value in (each.p50_ms, each.p99_ms, each.cpu_s_per_gib)),
                *(f"{each.caller_us:.0f}", str(each.requests), each.setting),
            ]
            for key, row in rows.items()
            for each in row.values()
            if not each.stands_in
        ),
    )
    yield from _table(
        ["Shape", "Workload", *peers, "Over the best peer", "Ceiling, in host memory"],
        (
            [
                *key,
                *(_rate(row.get(peer)) for peer in peers),
                _ratio(row, peers),
                f"{ceiling:.3g}" if (ceiling := ceilings.get(row[OURS].size_bytes)) else "",
            ]
            for key, row in rows.items()
        ),
    )
    yield "\nIn GB/s. A * marks the rate of a shorter request, where this one would have taken too long."
    ratios = [
        row[OURS].gb_per_s / best.gb_per_s
        for (_, workload), row in rows.items()
        if workload not in ("first request", "trace") and (best := _best_peer(row, peers)) and not best.stands_in
    ]
    if ratios:
        mean = statistics.geometric_mean(ratios)
        yield f"Geometric mean of {len(ratios)} rows, without first requests, traces and stars: {mean:.2f}x"
