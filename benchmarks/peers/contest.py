"""Takes every contender through one shape's workloads, each peer at the settings that suit that shape best."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from peers.contenders import PULLING, Contender, ContenderError, Driving, Rig, rig_for
from peers.measure import Result, measure, size_bytes_of
from peers.workloads import Pools, Shape, Side, Workload

PROBE_FRAGMENTS = 10_000
CROWD = 8
MIN_POOL_TOKENS = 16_384


@dataclass(frozen=True)
class Choice:
    contender: Contender
    driving: Driving
    result: Result


@dataclass(frozen=True)
class Contest:
    ours: Contender
    peers: list[Contender]
    device: str
    seconds: float
    """For each figure."""
    patience_s: float
    """For one round."""
    finalists: int
    """How many of a peer's settings play the long workloads, where a probe can mislead."""
    refusals: dict[str, str] = dataclasses.field(default_factory=dict)
    """Why a peer could not run, by its name and setting."""

    def pools_for(self, shape: Shape, tokens: int) -> Pools:
        return Pools(shape, shape.blocks_for(max(MIN_POOL_TOKENS, tokens * 9 // 8)), self.device)

    def run(self, shape: Shape, short: list[Workload], long: list[Workload], pool_tokens: int) -> Iterator[Result]:
        """Short workloads are played at every setting, and long ones at the best few for a probe of their kind."""
        tokens = min(2048, PROBE_FRAGMENTS * shape.fragment_bytes // shape.token_bytes())
        probed = {
            Workload(f"a probe of {count}", (tokens // count,) * count): alike
            for count in (1, CROWD)
            if (alike := [workload for workload in long if (len(workload.tokens) == 1) == (count == 1)])
        }
        rankings = self._tune(shape, [*short, *probed])
        yield from (ranking[0].result for workload in short for ranking in rankings[workload])
        pools = self.pools_for(shape, pool_tokens)
        with rig_for(self.ours, pools) as rig:
            for workload in short + long:
                measure(rig, PULLING, Workload("warm-up", workload.tokens[:1]), self.seconds / 2)
                yield measure(rig, PULLING, workload, self.seconds)
        for probe, workloads in probed.items():
            for ranking in rankings[probe]:
                yield from self._play_off(ranking[: self.finalists], pools, workloads)

    def _tune(self, shape: Shape, workloads: list[Workload]) -> dict[Workload, list[list[Choice]]]:
        pools = Pools(shape, 2 * shape.blocks_for(2048), self.device)
        tried: dict[Workload, list[Choice]] = {workload: [] for workload in workloads}
        for peer in (peer for peer in self.peers if _name_of(peer) not in self.refusals):
            with self._unless_refused(peer), rig_for(peer, pools) as rig:
                for driving in peer.drivings:
                    measure(rig, driving, Workload("warm-up", (1,)), 0)
                    for workload, choices in tried.items():
                        choices.append(Choice(peer, driving, measure(rig, driving, workload, self.seconds / 8)))
        return {workload: _rankings(choices) for workload, choices in tried.items()}

    def _play_off(self, finalists: list[Choice], pools: Pools, workloads: list[Workload]) -> list[Result]:
        """The first workload decides, so only a new leader goes on to the others."""
        leading: list[Result] = []
        for choice in finalists:
            with self._unless_refused(choice.contender), rig_for(choice.contender, pools) as rig:
                results = self._play(rig, choice, workloads)
                first = next(results)
                if not leading or first.speed > leading[0].speed:
                    leading = [first, *results]
        return leading

    def _play(self, rig: Rig, choice: Choice, workloads: list[Workload]) -> Iterator[Result]:
        measure(rig, choice.driving, Workload("warm-up", (128,)), 0)
        latest = choice.result
        for workload in workloads:
            if workload.arrivals_s or size_bytes_of(workload, rig) / latest.gb_per_s / 1e9 <= self.patience_s:
                yield (latest := measure(rig, choice.driving, workload, self.seconds))
            else:
                yield dataclasses.replace(latest, workload=workload.name, stands_in=True)

    def first_requests(self, shape: Shape, tokens: int) -> Iterator[Result]:
        """The sidecars must be new. Each peer writes, at the first of its settings."""
        for contender in {each.peer: each for each in reversed([self.ours, *self.peers])}.values():
            with self._unless_refused(contender), rig_for(contender, self.pools_for(shape, tokens)) as rig:
                yield measure(rig, contender.drivings[0], Workload("first request", (tokens,)), 0)

    def warm_up(self, shape: Shape, requests: int) -> None:
        """A JVM takes thousands of calls to compile the code that serves them."""
        with rig_for(self.ours, Pools(shape, 64, self.device)) as rig:
            rig.ends[Side.TARGET].call("load", rig.pools.requests((1,), 0), {})
            for _ in range(requests):
                rig.ends[Side.TARGET].call("play")

    @contextlib.contextmanager
    def _unless_refused(self, peer: Contender) -> Iterator[None]:
        try:
            yield
        except ContenderError as error:
            if peer is self.ours:
                raise
            self.refusals[_name_of(peer)] = str(error)
            print(f"{_name_of(peer)} is out: {error}", file=sys.stderr, flush=True)


def _name_of(contender: Contender) -> str:
    return f"{contender.peer} ({contender.setting})"


def _rankings(choices: list[Choice]) -> list[list[Choice]]:
    """For each peer, its settings from the best down, each as it is best driven."""
    by_peer: dict[str, dict[str, Choice]] = {}
    for choice in sorted(choices, key=lambda choice: -choice.result.speed):
        by_peer.setdefault(choice.contender.peer, {}).setdefault(choice.contender.setting, choice)
    return [list(by_setting.values()) for by_setting in by_peer.values()]
