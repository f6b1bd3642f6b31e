import contextlib
import threading
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from kvferry._attach import AttachSocket
from kvferry._courier import RETRY_PAUSE_S, Courier
from kvferry._errors import KVFerryError
from kvferry._memory import Memory
from kvferry._rest import Rest
from kvferry._transfers import Book
from kvferry._usher import Usher

LONG_POLL_MS = 20_000


class Pool:
    """Attached KV memory. It keeps its tensors alive, and a thread follows its events, until it is closed."""

    def __init__(
        self, status: Mapping[str, Any], memory: Memory, socket: AttachSocket, rest: Rest, book: Book, courier: Courier
    ) -> None:
        self.name: str = status["name"]
        self.address: str = status["address"]
        self._note(status)
        self._memory: Memory | None = memory
        self._growing = threading.Lock()
        self._socket = socket
        self._rest = rest
        self._book = book
        self._courier = courier
        self._usher = Usher(self.name, courier)
        self._ended = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name=f"kvferry-pool-{self.name}", daemon=True)
        self._watcher.start()

    def _note(self, status: Mapping[str, Any]) -> None:
        self.groups: Mapping[str, Mapping[str, Any]] = status["groups"]
        first = next(iter(self.groups.values()))
        self.blocks: int = first["blocks"]
        self.block_tokens: int = first["block_tokens"]
        self.registration: Mapping[str, Any] = first["registration"]

    @property
    def is_closed(self) -> bool:
        """True after `close`, or once the sidecar has exited."""
        return self._ended.is_set()

    def grow(self, tensors: Any) -> None:
        """Takes the same tensors or groups with more blocks, once memory is mapped behind those. Transfers carry on."""
        with self._growing:
            if (memory := self._memory) is None:
                raise KVFerryError("pool_closed", f"pool {self.name} was closed, or its sidecar has exited")
            self._note(memory.grow(tensors))

    def close(self) -> None:
        """Ends the pool's transfers, and returns once the sidecar has let go of its memory."""
        with contextlib.suppress(OSError):
            self._socket.hang_up()
        self._watcher.join()

    def _watch(self) -> None:
        cursor = ""
        while True:
            try:
                query = urlencode({"pool": self.address, "after": cursor, "wait_ms": LONG_POLL_MS})
                batch = self._rest.call("GET", f"/v1/events?{query}")
            except KVFerryError as error:
                # Only the socket's end proves that the sidecar is done with the blocks. No HTTP error does.
                if self._socket.has_ended(RETRY_PAUSE_S):
                    break
                if error.code == "cursor_lost":
                    cursor = ""
                    for transfer in self._book.open_in(self.address):
                        self._courier.send("GET", transfer)
            else:
                cursor = batch["cursor"]
                for event in batch["events"]:
                    self._book.record_event(event)
        self._socket.close()
        self._rest.close()
        self._usher.close()
        self._memory = None
        self._ended.set()
        self._fail_open_transfers()

    def _fail_open_transfers(self) -> None:
        error = KVFerryError("pool_closed", f"pool {self.name} was closed, or its sidecar has exited")
        for transfer in self._book.open_in(self.address):
            self._book.fail(transfer, error)

    def __repr__(self) -> str:
        return f"<pool {self.name}: {self.blocks} blocks of {self.block_tokens} tokens>"
