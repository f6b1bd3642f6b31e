"""Hands host memory to the sidecar, as the shared files that lie behind it."""

from __future__ import annotations

import contextlib
import ctypes
import math
import mmap
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from kvferry._attach import AttachSocket
from kvferry._layout import Leaf, Place

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

MFD_CLOEXEC = 1


def shared_array(shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
    """A zeroed NumPy array that can be attached. It does not count against the size of /dev/shm."""
    import numpy

    # conda's and uv's builds of Python lack os.memfd_create.
    fd = ctypes.CDLL(None, use_errno=True).memfd_create(b"kvferry", MFD_CLOEXEC)
    if fd < 0:
        raise OSError(ctypes.get_errno(), "memfd_create failed")
    with open(fd, "r+b") as file:
        file.truncate(math.prod(shape) * numpy.dtype(dtype).itemsize)
        return numpy.ndarray(shape, dtype, buffer=mmap.mmap(file.fileno(), 0))


@dataclass(frozen=True)
class _File:
    path: str
    inode: int

    def open(self) -> int:
        """Shared memory often has no name left, but whoever mapped it keeps a descriptor."""
        for link in (f"/proc/self/fd/{fd}" for fd in os.listdir("/proc/self/fd")):
            with contextlib.suppress(OSError):
                if os.readlink(link) == self.path and os.stat(link).st_ino == self.inode:
                    return os.open(link, os.O_RDWR)
        if os.path.exists(self.path) and os.stat(self.path).st_ino == self.inode:
            return os.open(self.path, os.O_RDWR)
        raise ValueError(f"the memory's file, {self.path}, cannot be opened: allocate with kvferry.shared_array")


@dataclass(frozen=True)
class _Mapping:
    addresses: range
    file: _File
    offset_bytes: int


def _shared_mappings() -> list[_Mapping]:
    mappings = []
    with open("/proc/self/maps", errors="surrogateescape") as lines:
        for line in lines:
            span, permissions, offset, _, inode, *path = line.rstrip("\n").split(maxsplit=5)
            if permissions.startswith("rw") and permissions.endswith("s") and path:
                start, end = (int(address, 16) for address in span.split("-"))
                mappings.append(_Mapping(range(start, end), _File(path[0], int(inode)), int(offset, 16)))
    return mappings


def _locate(addresses: range, mappings: list[_Mapping]) -> tuple[_File, range] | None:
    for mapping in mappings:
        if addresses.start in mapping.addresses and addresses.stop <= mapping.addresses.stop:
            start = mapping.offset_bytes + addresses.start - mapping.addresses.start
            return mapping.file, range(start, start + len(addresses))
    return None


def _share(leaf: Leaf) -> None:
    # PyTorch marks a storage that NumPy also sees as not resizable. Moving it would leave that array behind.
    if leaf.is_torch and (leaf.array.untyped_storage().resizable() or leaf.array.is_shared()):
        leaf.array.share_memory_()


def export(leaves: list[Leaf], sidecar: AttachSocket, first_segment: int) -> list[Place]:
    mappings = _shared_mappings()
    for leaf in leaves:
        if _locate(leaf.addresses, mappings) is None:
            _share(leaf)
    mappings = _shared_mappings()
    located = [place for leaf in leaves if (place := _locate(leaf.addresses, mappings))]
    if len(located) < len(leaves):
        raise ValueError(
            "this memory is not shared and writable, and cannot be moved: "
            "allocate it with kvferry.shared_array, multiprocessing.shared_memory or numpy.memmap"
        )

    segments: dict[_File, tuple[int, int]] = {}
    for file in dict.fromkeys(file for file, _ in located):
        spans = [span for other, span in located if other == file]
        start = min(span.start for span in spans) // mmap.PAGESIZE * mmap.PAGESIZE
        size_bytes = max(span.stop for span in spans) - start
        sidecar.hand_over({"type": "host_segment", "offset_bytes": start, "size_bytes": size_bytes}, file.open())
        segments[file] = (first_segment + len(segments), start)
    return [Place(segments[file][0], span.start - segments[file][1]) for file, span in located]
