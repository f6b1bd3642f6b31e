"""The engine's end of the attach socket."""

import contextlib
import json
import operator
import os
import select
import socket
import struct
import threading
import time
import weakref
from collections.abc import Mapping
from typing import Any

from kvferry._errors import KVFerryError, error_in
from kvferry._line import Line
from kvferry._token import Token

VERSION = 4
MAX_MESSAGE_BYTES = 512 << 10
EXIT_GRACE_S = 2

_open_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _close_inherited_sockets() -> None:
    """A forked child that kept them open would keep a dead engine's pools, and their VRAM, alive."""
    for inherited in list(_open_sockets):
        inherited.close()


os.register_at_fork(after_in_child=_close_inherited_sockets)


class AttachSocket:
    """One pool's connection, which also tells when the sidecar can no longer touch the pool."""

    def __init__(self, path: str, sidecar_uid: int, node_id: str) -> None:
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._turn = threading.Lock()
        self._sidecar_pidfd: int | None = None
        self._is_released = False
        self._lines: list[Line] = []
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
            self._line_bytes: int = greeting.get("line_bytes", 0)
            if greeting["node_id"] != node_id:
                raise KVFerryError("forbidden", f"{path} belongs to another sidecar than the one at this URL")
        except BaseException:
            self.close()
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
        packet = json.dumps(message, default=operator.index, separators=(",", ":")).encode()
        try:
            with self._turn:
                self._socket.settimeout(None)
                with contextlib.suppress(ConnectionError):  # The sidecar may have said why before it hung up.
                    socket.send_fds(self._socket, [packet], [] if fd is None else [fd])
                answer = self._receive()
        except OSError as error:
            raise KVFerryError("sidecar_unreachable", f"the attach socket broke: {error}") from None
        if answer is None:
            raise KVFerryError("sidecar_unreachable", "the sidecar closed the attach socket")
        if refusal := error_in(answer):
            raise refusal
        return answer

    def _receive(self) -> dict[str, Any] | None:
        """Gives None once the sidecar has no more to say."""
        try:
            data, fds, _, _ = socket.recv_fds(self._socket, MAX_MESSAGE_BYTES, 1)
        except ConnectionResetError:
            return self._receive()  # A reset is reported once, and ahead of the packets that came before it.
        if fds:
            self._sidecar_pidfd = fds[0]
            os.set_inheritable(fds[0], False)
        if not data:
            return None
        packet: dict[str, Any] = json.loads(data)
        self._is_released = packet.get("released", False)
        return None if self._is_released else packet

    def hand_over(self, message: Mapping[str, object], fd: int) -> None:
        """Closes the descriptor, whatever the answer."""
        try:
            self.ask(message, fd)
        finally:
            os.close(fd)

    def open_line(self, token: Token) -> Line | None:
        """It closes with this socket. The previous release's sidecar has none."""
        if not self._line_bytes:
            return None
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        _open_sockets.update((ours, theirs))
        ours.settimeout(None)
        theirs.settimeout(None)
        self._lines.append(Line(ours, self._line_bytes, token))
        with theirs:
            self.ask({"type": "line"}, theirs.fileno())
        return self._lines[-1]

    def hang_up(self) -> None:
        """Asks the sidecar to end the pool, unless that has happened."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def has_ended(self, wait_s: float) -> bool:
        try:
            with self._turn:
                self._socket.settimeout(wait_s)
                return self._receive() is None
        except TimeoutError:
            return False

    def await_release(self) -> None:
        """Follows the end of the stream. A killed process can lose its sockets while its GPU and NICs still write."""
        if self._is_released:
            return
        if self._sidecar_pidfd is None:
            time.sleep(EXIT_GRACE_S)
        else:
            sidecar_exit = select.poll()
            sidecar_exit.register(self._sidecar_pidfd, select.POLLIN)
            sidecar_exit.poll()

    def close(self) -> None:
        self._socket.close()
        for line in self._lines:
            line.close()
        if self._sidecar_pidfd is not None:
            os.close(self._sidecar_pidfd)
            self._sidecar_pidfd = None
