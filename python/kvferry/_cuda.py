"""Hands VRAM to the sidecar: an IPC handle for an ordinary allocation, or a descriptor for each VMM chunk."""

import base64
import contextlib
import ctypes
import os
import uuid
from collections.abc import Iterator
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

from kvferry._attach import AttachSocket
from kvferry._errors import KVFerryError
from kvferry._layout import Leaf, Place

POINTER_IS_IPC_CAPABLE = 10
HANDLE_POSIX_FD = 1


class _Driver:
    def __init__(self, ordinal: int) -> None:
        self._library = ctypes.CDLL("libcuda.so.1")
        self._device = c_int()
        self._call("cuDeviceGet", byref(self._device), ordinal)

    def _call(self, function: str, *arguments: object) -> None:
        if result := getattr(self._library, function)(*arguments):
            name = ctypes.c_char_p()
            self._library.cuGetErrorName(result, byref(name))
            raise KVFerryError(
                "memory_failed",
                f"cannot share this VRAM: {function} failed with {(name.value or b'an unknown error').decode()}. "
                "It must come from cudaMalloc, or from VMM with POSIX file descriptor handles.",
            )

    @contextlib.contextmanager
    def primary_context(self) -> Iterator[None]:
        context = c_void_p()
        self._call("cuDevicePrimaryCtxRetain", byref(context), self._device)
        self._call("cuCtxPushCurrent_v2", context)
        try:
            yield
        finally:
            self._call("cuCtxPopCurrent_v2", byref(context))
            self._call("cuDevicePrimaryCtxRelease_v2", self._device)

    def gpu_uuid(self) -> str:
        raw = ctypes.create_string_buffer(16)
        self._call("cuDeviceGetUuid_v2", raw, self._device)
        return str(uuid.UUID(bytes=raw.raw))

    def allocation_at(self, address: int) -> range:
        """For VMM memory this is one chunk, not the whole range."""
        base, size = c_uint64(), c_size_t()
        self._call("cuMemGetAddressRange_v2", byref(base), byref(size), c_uint64(address))
        return range(base.value, base.value + size.value)

    def is_ordinary(self, address: int) -> bool:
        capable = c_int()
        self._call("cuPointerGetAttribute", byref(capable), POINTER_IS_IPC_CAPABLE, c_uint64(address))
        return bool(capable.value)

    def ipc_handle(self, address: int) -> str:
        handle = ctypes.create_string_buffer(64)
        self._call("cuIpcGetMemHandle", handle, c_uint64(address))
        return base64.b64encode(handle.raw).decode()

    @contextlib.contextmanager
    def chunk_fd(self, address: int) -> Iterator[int]:
        handle, fd = c_uint64(), c_int()
        self._call("cuMemRetainAllocationHandle", byref(handle), c_void_p(address))
        try:
            self._call("cuMemExportToShareableHandle", byref(fd), handle, HANDLE_POSIX_FD, c_uint64(0))
        finally:
            self._call("cuMemRelease", handle)
        try:
            yield fd.value
        finally:
            os.close(fd.value)


def _segments(leaves: list[Leaf], driver: _Driver) -> list[range]:
    """Neighbouring VMM chunks join, so that evenly spaced layers can share 2D copies."""
    segments: list[range] = []
    for addresses in sorted((leaf.addresses for leaf in leaves), key=lambda addresses: addresses.start):
        start, stop = driver.allocation_at(addresses.start).start, driver.allocation_at(addresses.stop - 1).stop
        touches = bool(segments) and start == segments[-1].stop
        if (segments and start < segments[-1].stop) or (
            touches and not driver.is_ordinary(start) and not driver.is_ordinary(start - 1)
        ):
            segments[-1] = range(segments[-1].start, max(stop, segments[-1].stop))
        else:
            segments.append(range(start, stop))
    return segments


def _send(segment: range, driver: _Driver, sidecar: AttachSocket) -> None:
    if driver.is_ordinary(segment.start):
        sidecar.ask({"type": "cuda_ipc_segment", "gpu": driver.gpu_uuid(), "handle": driver.ipc_handle(segment.start)})
        return
    sidecar.ask({"type": "cuda_vmm_segment", "gpu": driver.gpu_uuid(), "size_bytes": len(segment)})
    address = segment.start
    while address < segment.stop:
        chunk = driver.allocation_at(address)
        with driver.chunk_fd(address) as fd:
            sidecar.ask({"type": "cuda_vmm_chunk", "size_bytes": len(chunk)}, fd)
        address = chunk.stop


def export(leaves: list[Leaf], sidecar: AttachSocket) -> list[Place]:
    driver = _Driver(leaves[0].array.device.index)
    with driver.primary_context():
        segments = _segments(leaves, driver)
        for segment in segments:
            _send(segment, driver, sidecar)
    return [
        Place(index, start - segment.start)
        for start in (leaf.addresses.start for leaf in leaves)
        for index, segment in enumerate(segments)
        if start in segment
    ]
