"""The caches that are moved, and the requests that move them. Every contender gets the same lists of blocks."""

import enum
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy
from numpy.typing import NDArray

WORD_BYTES = 8
Ids = NDArray[numpy.int32]


class Side(enum.Enum):
    SOURCE = enum.auto()
    TARGET = enum.auto()


@dataclass(frozen=True)
class Shape:
    """One rank's cache at each end. The target takes the source's first heads."""

    name: str
    order: str
    fragment_axes: str
    """The inner axes, along which cells are contiguous at both ends."""
    layers: int
    block_tokens: int
    source_heads: int = 1
    target_heads: int = 1
    parts: int = 2
    cell_bytes: int = 256

    def sizes(self, side: Side, blocks: int) -> dict[str, int]:
        heads = self.source_heads if side is Side.SOURCE else self.target_heads
        sizes = {"L": self.layers, "B": blocks, "K": self.parts, "H": heads, "N": self.block_tokens}
        return {axis: sizes[axis] for axis in self.order}

    def token_bytes(self, side: Side = Side.TARGET) -> int:
        return math.prod(self.sizes(side, 1).values()) * self.cell_bytes // self.block_tokens

    @property
    def fragment_bytes(self) -> int:
        return math.prod(self.sizes(Side.TARGET, 1)[axis] for axis in self.fragment_axes) * self.cell_bytes

    def blocks_for(self, tokens: int) -> int:
        return -(-tokens // self.block_tokens)


SHAPES = {
    shape.name: shape
    for shape in (
        Shape("llama-8b", "LBHNK", "HNK", layers=32, block_tokens=16, source_heads=8, target_heads=8),
        Shape("llama-70b-tp8", "LBHNK", "HNK", layers=80, block_tokens=16),
        Shape("deepseek-mla", "LBHNK", "HNK", layers=61, block_tokens=64, parts=1, cell_bytes=1152),
        Shape("tp4-to-tp8", "LBNHK", "K", layers=80, block_tokens=16, source_heads=2),
        Shape("sglang-page-1", "LKBNH", "NH", layers=80, block_tokens=1),
        # Nothing was tuned on these two.
        Shape("qwen3-32b-tp4", "LKBNH", "NH", layers=64, block_tokens=32, source_heads=2, target_heads=2),
        Shape("phi-4-fp8", "BLKHN", "LKHN", layers=40, block_tokens=32, source_heads=5, target_heads=5, cell_bytes=128),
    )
}
TRACE_SHAPE = Shape("llama-70b-tp8-pp4", "LBHNK", "HNK", layers=20, block_tokens=16)


@dataclass(frozen=True)
class Request:
    source_blocks: Ids
    target_blocks: Ids
    arrival_s: float = 0
    reuses: int = 0
    """It takes blocks from this many of the first requests, which must have ended."""

    def blocks(self, side: Side) -> Ids:
        return self.source_blocks if side is Side.SOURCE else self.target_blocks


@dataclass(frozen=True)
class Pools:
    shape: Shape
    blocks: int
    device: str

    def size_bytes(self, side: Side) -> int:
        return self.blocks * self.shape.block_tokens * self.shape.token_bytes(side)

    def fragments(self, request: Request, side: Side) -> Ids:
        """Numbers a request's fragments as a pool of equal ones has them, in the same order for both sides."""
        wanted = self.shape.sizes(Side.TARGET, 0)
        numbers = numpy.zeros((), numpy.int32)
        for axis, size in self.shape.sizes(side, self.blocks).items():
            if axis not in self.shape.fragment_axes:
                taken = request.blocks(side) if axis == "B" else numpy.arange(wanted[axis], dtype=numpy.int32)
                numbers = numpy.add.outer(numbers * size, taken)
        return numbers.ravel()

    def requests(self, tokens: Sequence[int], seed: int, arrivals_s: Sequence[float] = ()) -> list[Request]:
        """They take their blocks in turn from a ring that was shuffled."""
        random = numpy.random.default_rng(seed)
        source, target = (random.permutation(self.blocks).astype(numpy.int32) for _ in Side)
        ends = numpy.cumsum([self.shape.blocks_for(count) for count in tokens])
        starts = [0, *ends[:-1]]
        return [
            Request(
                source.take(numpy.arange(start, end), mode="wrap"),
                target.take(numpy.arange(start, end), mode="wrap"),
                arrival_s,
                reuses=int(numpy.searchsorted(starts, end - self.blocks)),
            )
            for start, end, arrival_s in zip(starts, ends, arrivals_s or [0] * len(tokens), strict=True)
        ]


@dataclass(frozen=True)
class Workload:
    name: str
    tokens: tuple[int, ...]
    """Of each request in a round."""
    arrivals_s: tuple[float, ...] = ()


def replay_of(trace: Path, requests: int) -> Workload:
    """Whole prompts at their own times, from one of Mooncake's traces."""
    rows = [json.loads(line) for line in trace.read_text().splitlines()[:requests]]
    return Workload("trace", tuple(row["input_length"] for row in rows), tuple(row["timestamp"] / 1e3 for row in rows))
