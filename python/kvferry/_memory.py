"""A pool's tensors, as the sidecar was given them."""

from typing import Any

from kvferry import _host, _rocm
from kvferry._attach import AttachSocket
from kvferry._cuda import CudaMemory
from kvferry._layout import Leaf, leaves_of


class Memory:
    """It keeps the tensors alive."""

    def __init__(self, leaves: list[Leaf], order: str, sidecar: AttachSocket) -> None:
        self._leaves = leaves
        self._order = order
        self._sidecar = sidecar
        self._cuda: CudaMemory | None = None
        if leaves[0].device == "cpu":
            self.places = _host.export(leaves, sidecar)
        elif _rocm.is_in_use():
            self.places = _rocm.export(leaves, sidecar)
        else:
            self._cuda = CudaMemory(leaves, sidecar)
            self.places = self._cuda.places

    def grow(self, tensors: Any) -> dict[str, Any]:
        """Returns the pool's status."""
        leaves = leaves_of(tensors, self._order)
        if list(map(_all_but_blocks, leaves)) != list(map(_all_but_blocks, self._leaves)):
            raise ValueError("a pool grows in place: its tensors must differ only in their number of blocks")
        if not self._sidecar.can_grow:
            raise ValueError("this sidecar is too old to grow a pool")
        if self._cuda:
            self._cuda.extend(leaves)
        status = self._sidecar.ask({"type": "grow", "blocks": leaves[0].counts["B"]})
        self._leaves = leaves
        return status


def _all_but_blocks(leaf: Leaf) -> object:
    return leaf.addresses.start, leaf.strides_bytes, leaf.cell_bytes, leaf.dtype, {**leaf.counts, "B": None}
