"""REST's calls about a pool's transfers, over a Unix socket. HTTP would cost more than a small transfer does."""

import json
import socket
import threading
from collections.abc import Mapping
from typing import Any

from kvferry._errors import KVFerryError, NoAnswerError
from kvferry._token import Token

_encode = json.JSONEncoder(separators=(",", ":")).encode


class Line:
    """One thread's. It has no timeout, since it ends with its sidecar at the latest."""

    def __init__(self, connection: socket.socket, packet_bytes: int, token: Token) -> None:
        self._connection = connection
        self._packet_bytes = packet_bytes
        self._token = token
        self._in_use = threading.Lock()
        self._is_broken = False

    def call(self, head: Mapping[str, object], body: object = None) -> dict[str, Any] | None:
        """Gives None, having sent nothing, if the call is too long for a line, or this one has broken."""
        if self._is_broken:
            return None
        text = "" if body is None else _encode(body)

        def exchange(token: str) -> dict[str, Any] | None:
            packet = f"{_encode({**head, 'token': token})}\n{text}".encode()
            return self._exchange(packet) if len(packet) <= self._packet_bytes else None

        return self._token.presenting(exchange)

    def _exchange(self, packet: bytes) -> dict[str, Any]:
        data = b""
        try:
            with self._in_use:
                self._connection.send(packet, socket.MSG_NOSIGNAL)
                while not data.endswith(b"\n"):
                    if not (piece := self._connection.recv(self._packet_bytes)):
                        raise ConnectionResetError("it has hung up")
                    data += piece
        except OSError as error:
            self._is_broken = True
            raise NoAnswerError("sidecar_unreachable", f"the sidecar does not answer: {error}") from None
        answer: dict[str, Any] = json.loads(data)
        if refusal := answer.get("refusal"):
            raise KVFerryError(refusal["code"], refusal["detail"])
        return answer

    def close(self) -> None:
        """The sidecar has hung up or exited, so any call is about to return."""
        with self._in_use:
            self._connection.close()
