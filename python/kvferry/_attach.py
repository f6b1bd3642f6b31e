"""The engine's end of the attach socket."""

import json
import operator
import os
import socket
import struct
import threading
import weakref
from collections.abc import Mapping
from typing import Any

from kvferry._errors import KVFerryError, error_in

VERSION = 3
MAX_MESSAGE_BYTES = 512 << 10

_open_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _close_inherited_sockets() -> None:
    """A forked child that kept them open would keep a dead engine's pools, and their VRAM, alive."""
    for inherited in list(_open_sockets):
        inherited.close()


os.register_at_fork(after_in_child=_close_inherited_sockets)


class AttachSocket:
    """One pool's connection. The sidecar closes its end only when it can no longer touch the pool."""

    def __init__(self, path: str, sidecar_uid: int, node_id: str) -> None:
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._turn = threading.Lock()
        _open_sockets.add(self._socket)
        try:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, MAX_MESSAGE_BYTES)
            self._connect(path, sidecar_uid)
            greeting = self.ask({"type": "hello", "version": VERSION})
            if greeting["version"] < VERSION:
                detail = (
                    f"the sidecar speaks attach protocol {greeting['version']}, and this client {VERSION}: upgrade it"
                )
                raise KVFerryError("invalid_request", detail)
            self.wants_dmabufs: bool = greeting["wants_dmabufs"]
            if greeting["node_id"] != node_id:
                raise KVFerryError("forbidden", f"{path} belongs to another sidecar than the one at this URL")
        except BaseException:
            self._socket.close()
            raise

    def _connect(self, path: str, sidecar_uid: int) -> None:
        try:
            self._socket.connect(path)
        except OSError as error:
            detail = f"cannot open the attach socket {path}: {error.strerror}. The engine must share that folder."
            raise KVFerryError("sidecar_unreachable", detail) from None
        _, uid, _ = struct.unpack("iII", self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        if uid != sidecar_uid:
            raise KVFerryError("forbidden", f"{path} is served by user {uid}, and the sidecar is user {sidecar_uid}")

    def ask(self, message: Mapping[str, object], fd: int | None = None) -> dict[str, Any]:
        try:
            packet = json.dumps(message, default=operator.index, separators=(",", ":")).encode()
            with self._turn:
                self._socket.settimeout(None)
                socket.send_fds(self._socket, [packet], [] if fd is None else [fd])
                data = self._socket.recv(MAX_MESSAGE_BYTES)
        except OSError as error:
            raise KVFerryError("sidecar_unreachable", f"the attach socket broke: {error}") from None
        if not data:
            raise KVFerryError("sidecar_unreachable", "the sidecar closed the attach socket")
        answer: dict[str, Any] = json.loads(data)
        if refusal := error_in(answer):
            raise refusal
        return answer

    def hand_over(self, message: Mapping[str, object], fd: int) -> None:
        """Closes the descriptor, whatever the answer."""
        try:
            self.ask(message, fd)
        finally:
            os.close(fd)

    def hang_up(self) -> None:
        """Asks the sidecar to end the pool."""
        self._socket.shutdown(socket.SHUT_WR)

    def has_ended(self, wait_s: float) -> bool:
        try:
            with self._turn:
                self._socket.settimeout(wait_s)
                return not self._socket.recv(MAX_MESSAGE_BYTES)
        except TimeoutError:
            return False
        except ConnectionResetError:
            return True

    def close(self) -> None:
        self._socket.close()
