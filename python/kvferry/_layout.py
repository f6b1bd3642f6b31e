"""Reads a section's layout off the shapes and strides of its tensors."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

AXES = "LBKHN"
DTYPE_LABELS = {"bfloat16": "bf16", "float16": "fp16", "float32": "fp32"}
TYPE_KINDS = {"f": "float", "i": "int", "u": "uint"}


@dataclass(frozen=True)
class Place:
    """Where a tensor starts, among the segments that the sidecar was given."""

    segment: int
    offset_bytes: int


@dataclass(frozen=True)
class _Facts:
    """What any kind of array says of itself."""

    address: int
    shape: tuple[int, ...]
    strides_bytes: list[int]
    item_bytes: int
    dtype: str
    device: str


@dataclass(frozen=True)
class Leaf:
    """One tensor or array, with the layer and part that its position in the lists gives it."""

    array: Any
    facts: _Facts
    position: Mapping[str, int]
    counts: Mapping[str, int]
    strides_bytes: Mapping[str, int]
    cell_bytes: int

    @property
    def is_torch(self) -> bool:
        return _is_torch(self.array)

    @property
    def device(self) -> str:
        return self.facts.device

    @property
    def dtype(self) -> str:
        return DTYPE_LABELS.get(self.facts.dtype, self.facts.dtype)

    @property
    def addresses(self) -> range:
        """From its first byte to its last, gaps included. Sharing a CPU tensor moves it."""
        start = self.array.data_ptr() if self.is_torch else self.facts.address
        reach = sum((self.counts[axis] - 1) * stride for axis, stride in self.strides_bytes.items())
        return range(start, start + reach + self.cell_bytes)

    def view(self, place: Place, layer_ids: list[int]) -> dict[str, object]:
        def axis(name: str, first: int) -> dict[str, int]:
            count = 1 if name in self.position else self.counts[name]
            return {"first": first, "count": count, "stride_bytes": self.strides_bytes.get(name, 0)}

        return {
            "segment": place.segment,
            "offset_bytes": place.offset_bytes,
            "layers": axis("L", layer_ids[self.position.get("L", 0)]),
            "parts": axis("K", self.position.get("K", 0)),
            "heads": {"stride_bytes": self.strides_bytes.get("H", 0)},
            "block_stride_bytes": self.strides_bytes.get("B", 0),
            "token_stride_bytes": self.strides_bytes.get("N", 0),
        }


def places_in(segments: list[range], leaves: list[Leaf]) -> list[Place]:
    """The segments are ranges of this process's addresses."""
    starts = (leaf.addresses.start for leaf in leaves)
    return [
        next(Place(index, start - segment.start) for index, segment in enumerate(segments) if start in segment)
        for start in starts
    ]


def leaves_of(tensors: Any, order: str) -> list[Leaf]:
    if "B" not in order or len(set(order)) != len(order) or not set(order) <= set(AXES):
        raise ValueError(f"order is {order!r}, but must have B, and any of L, K, H and N, at most once each")
    leaves = list(_walk(tensors, order, {}, dict.fromkeys(AXES, 1)))
    first = leaves[0]
    for leaf in leaves:
        for trait in ("counts", "cell_bytes", "dtype", "device"):
            if getattr(leaf, trait) != getattr(first, trait):
                raise ValueError(f"the tensors differ in {trait}: {getattr(first, trait)} and {getattr(leaf, trait)}")
    if first.device.partition(":")[0] not in ("cpu", "cuda"):
        raise ValueError(f"tensors on {first.device} cannot be attached")
    return leaves


def _walk(node: Any, order: str, position: dict[str, int], counts: dict[str, int]) -> Iterator[Leaf]:
    if not isinstance(node, Sequence):
        yield _leaf(node, order, position, counts)
    elif node and order[:1] in ("L", "K") and not isinstance(node, str | bytes):
        for index, child in enumerate(node):
            yield from _walk(child, order[1:], position | {order[0]: index}, counts | {order[0]: len(node)})
    else:
        raise ValueError("a list of tensors must not be empty, and must stand for L or K at the start of order")


def _facts_of(array: Any) -> _Facts:
    if _is_torch(array):
        item_bytes = array.element_size()
        strides_bytes = [stride * item_bytes for stride in array.stride()]
        dtype = str(array.dtype).removeprefix("torch.")
        return _Facts(array.data_ptr(), tuple(array.shape), strides_bytes, item_bytes, dtype, str(array.device))
    if interface := getattr(array, "__cuda_array_interface__", None):
        shape, kind, item_bytes = tuple(interface["shape"]), interface["typestr"][1], int(interface["typestr"][2:])
        dense = [item_bytes * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        dtype = f"{TYPE_KINDS.get(kind, 'void')}{8 * item_bytes}"
        return _Facts(interface["data"][0], shape, list(interface.get("strides") or dense), item_bytes, dtype, "cuda")
    if interface := getattr(array, "__array_interface__", None):
        return _Facts(interface["data"][0], array.shape, list(array.strides), array.itemsize, str(array.dtype), "cpu")
    raise TypeError(f"expected a PyTorch tensor, a NumPy array or a CUDA array, not {type(array).__name__}")


def _leaf(array: Any, axes: str, position: dict[str, int], counts: dict[str, int]) -> Leaf:
    facts = _facts_of(array)
    shape, strides_bytes, item_bytes = facts.shape, facts.strides_bytes, facts.item_bytes
    if len(shape) != len(axes) + 1 or 0 in shape:
        raise ValueError(f"a tensor of shape {shape} does not have the axes {axes} and then the cell's values")
    if (shape[-1] > 1 and strides_bytes[-1] != item_bytes) or min(strides_bytes) < 0:
        raise ValueError(f"a tensor's last axis must be contiguous, and no stride negative: they are {strides_bytes}")
    return Leaf(
        array,
        facts,
        position,
        counts | dict(zip(axes, shape, strict=False)),
        dict(zip(axes, strides_bytes, strict=False)),
        shape[-1] * item_bytes,
    )


def _is_torch(array: Any) -> bool:
    """Whoever has a tensor has imported torch already."""
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)
