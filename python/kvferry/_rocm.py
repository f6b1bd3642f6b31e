"""Hands an AMD GPU's memory to the sidecar: an IPC handle for each allocation, and a dmabuf if it wants one."""

import base64
import contextlib
import ctypes
from collections.abc import Iterator
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p

from kvferry._attach import AttachSocket
from kvferry._errors import KVFerryError
from kvferry._layout import Leaf, Place, places_in

ERROR_INVALID_VALUE = 1
FIRST_RENUMBERED_VERSION = 60_000_000


def _loaded(name: str) -> ctypes.CDLL | None:
    """PyTorch brings a ROCm of its own, and no other copy knows its memory."""
    with open("/proc/self/maps", errors="surrogateescape") as lines:
        paths = (line.rstrip("\n").split(maxsplit=5)[-1] for line in lines if f"/{name}" in line)
        return next(map(ctypes.CDLL, paths), None)


def is_in_use() -> bool:
    """ROCm's tensors call themselves "cuda" too."""
    return _loaded("libamdhip64") is not None


class _Attributes(ctypes.Structure):
    _fields_ = (
        ("type", c_int),
        ("device", c_int),
        ("device_pointer", c_void_p),
        ("host_pointer", c_void_p),
        ("is_managed", c_int),
        ("flags", c_uint),
    )


class _Runtime:
    def __init__(self) -> None:
        hip = _loaded("libamdhip64")
        assert hip is not None
        self._hip = hip
        self._hip.hipGetErrorName.restype = ctypes.c_char_p

    def _call(self, function: str, *arguments: object, tolerating: int = 0) -> None:
        if (result := getattr(self._hip, function)(*arguments)) not in (0, tolerating):
            cause = self._hip.hipGetErrorName(result).decode()
            raise KVFerryError("memory_failed", f"cannot share this VRAM: {function} failed with {cause}")

    def device_of(self, address: int) -> int:
        attributes, version = _Attributes(), c_int()
        self._call("hipPointerGetAttributes", byref(attributes), c_void_p(address), tolerating=ERROR_INVALID_VALUE)
        self._call("hipRuntimeGetVersion", byref(version))
        # ROCm 6 renumbered the types: 1 is VRAM before it, and host memory since.
        vram, managed = (2, 3) if version.value >= FIRST_RENUMBERED_VERSION else (1, 4)
        if attributes.is_managed or attributes.type == managed:
            raise ValueError("managed memory cannot be attached: its pages move")
        if attributes.type != vram:
            raise ValueError(f"{address:#x} is not in a GPU's memory")
        return int(attributes.device)

    @contextlib.contextmanager
    def selecting(self, device: int) -> Iterator[None]:
        before = c_int()
        self._call("hipGetDevice", byref(before))
        self._call("hipSetDevice", device)
        try:
            yield
        finally:
            self._call("hipSetDevice", before)

    def pci_address(self, device: int) -> str:
        text = ctypes.create_string_buffer(32)
        self._call("hipDeviceGetPCIBusId", text, len(text), device)
        return text.value.decode().lower()

    def allocation_at(self, address: int) -> range:
        base, size = c_uint64(), c_size_t()
        self._call("hipMemGetAddressRange", byref(base), byref(size), c_void_p(address))
        return range(base.value, base.value + size.value)

    def ipc_handle(self, address: int) -> str:
        handle = ctypes.create_string_buffer(64)
        self._call("hipIpcGetMemHandle", handle, c_void_p(address))
        return base64.b64encode(handle.raw).decode()


def _send_dmabuf(allocation: range, sidecar: AttachSocket) -> None:
    """If ROCm gives none, the sidecar falls back, and the pool's registration says so."""
    export = getattr(_loaded("libhsa-runtime64"), "hsa_amd_portable_export_dmabuf", None)
    fd, offset = c_int(), c_uint64()
    if export and not export(c_void_p(allocation.start), c_size_t(len(allocation)), byref(fd), byref(offset)):
        # The dmabuf can be of a larger block. Each tensor's own offset in the allocation is in its view.
        sidecar.hand_over({"type": "dmabuf", "offset_bytes": offset.value, "size_bytes": len(allocation)}, fd.value)


def export(leaves: list[Leaf], sidecar: AttachSocket) -> list[Place]:
    runtime = _Runtime()
    device, *others = {runtime.device_of(leaf.addresses.start) for leaf in leaves}
    if others:
        raise ValueError("a pool's tensors must be on one GPU")
    with runtime.selecting(device):
        allocations = list(dict.fromkeys(runtime.allocation_at(leaf.addresses.start) for leaf in leaves))
        for allocation in allocations:
            segment = {
                "type": "rocm_ipc_segment",
                "gpu": runtime.pci_address(device),
                "handle": runtime.ipc_handle(allocation.start),
                "size_bytes": len(allocation),
            }
            sidecar.ask(segment)
            if sidecar.wants_dmabufs:
                _send_dmabuf(allocation, sidecar)
    return places_in(allocations, leaves)
