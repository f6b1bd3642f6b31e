import contextlib
import threading
from collections.abc import Mapping
from typing import Any

from kvferry._attach import AttachSocket
from kvferry._attachment import Attachment
from kvferry._complaints import Complaints, log
from kvferry._courier import Courier
from kvferry._errors import KVFerryError
from kvferry._memory import Memory
from kvferry._rest import Rest
from kvferry._transfers import Book
from kvferry._usher import Usher

FIRST_PAUSE_S = 0.05
LONGEST_PAUSE_S = 0.5
ABANDON_ATTEMPT_S = 1


class Pool:
    """KV memory. Until it is closed it keeps its tensors alive, and attaches to each sidecar that succeeds its own."""

    def __init__(self, name: str, memory: Memory, rest: Rest, book: Book, courier: Courier) -> None:
        self.name = name
        self._memory = memory
        self._rest = rest
        self._book = book
        self._courier = courier
        self._closed = threading.Event()
        self._exporting = threading.Lock()
        self._sidecar_uid: int | None = None
        try:
            self._attach()
        except BaseException:
            rest.close()
            raise
        self._usher = Usher(name, courier, memory.gpu_context())
        self._keeper = threading.Thread(target=self._stay_attached, name=f"kvferry-pool-{name}", daemon=True)
        self._keeper.start()

    @property
    def address(self) -> str:
        """It changes with the sidecar, and with the token."""
        return self._attachment.address

    @property
    def is_attached(self) -> bool:
        """False between two sidecars, when new transfers fail at once, and after `close`."""
        return not (self._attachment.has_ended or self._book.is_inherited)

    @property
    def is_closed(self) -> bool:
        return self._closed.is_set() and self._attachment.all_final.is_set()

    def grow(self, tensors: Any) -> None:
        """Takes the same tensors or groups with more blocks, once memory is mapped behind those. Transfers carry on."""
        self._book.require_own_process()
        if (attachment := self._attachment).has_ended:
            raise self._unavailable()
        with self._exporting:
            if attachment.has_ended:
                raise self._unavailable()
            self._note(self._memory.grow(tensors, attachment.socket))

    def close(self) -> None:
        """Ends the pool's transfers, and returns once the sidecar has let go of its memory."""
        if self._book.is_inherited:
            return
        self._closed.set()
        self._latest_socket.hang_up()
        self._attachment.all_final.wait()
        # A successor that is slow to answer has no transfers, so it cannot touch the blocks.
        self._keeper.join(ABANDON_ATTEMPT_S)

    def _attach(self) -> None:
        node = self._rest.call("GET", "/v1/node")
        path, uid = node["attach"]["socket"], node["attach"]["uid"]
        # Any user can listen on the port that a sidecar has left, and must not be handed the engine's memory.
        if self._sidecar_uid not in (None, uid):
            raise KVFerryError("forbidden", f"the new sidecar is user {uid}, and the first was {self._sidecar_uid}")
        with contextlib.ExitStack() as undo, self._exporting:
            socket = self._latest_socket = AttachSocket(path, uid, node["id"])
            undo.callback(socket.close)
            if self._closed.is_set():
                raise self._unavailable()
            status = self._memory.attach(self.name, socket)
            self._note(status)
            attachment = Attachment(
                self.name, status["address"], node["id"], socket, self._rest.token, self._memory.nic_flush()
            )
            undo.pop_all()
        self._sidecar_uid = uid
        self._attachment = attachment

    def _note(self, status: Mapping[str, Any]) -> None:
        self.groups: Mapping[str, Mapping[str, Any]] = status["groups"]
        first = next(iter(self.groups.values()))
        self.blocks: int = first["blocks"]
        self.block_tokens: int = first["block_tokens"]
        self.registration: Mapping[str, Any] = first["registration"]

    def _stay_attached(self) -> None:
        while self.is_attached:
            self._attachment.follow(self._rest, self._book, self._courier)
            with self._exporting:
                self._attachment.socket.close()
            self._attach_to_successor()
        self._rest.close()
        self._usher.close()
        del self._memory

    def _attach_to_successor(self) -> None:
        """Gives up only when the pool is closed."""
        complaints = Complaints(f"Pool {self.name} has lost its sidecar")
        pause_s = FIRST_PAUSE_S
        while not self._closed.wait(pause_s):
            try:
                self._attach()
            except Exception as error:
                if not self._closed.is_set():
                    complaints.add(error)
                pause_s = min(2 * pause_s, LONGEST_PAUSE_S)
            else:
                log.info("Pool %s is attached again", self.name)
                return

    def _unavailable(self) -> KVFerryError:
        if self._closed.is_set():
            return KVFerryError("pool_closed", f"pool {self.name} was closed")
        return KVFerryError("pool_detached", f"pool {self.name} has lost its sidecar, and waits for the next one")

    def __repr__(self) -> str:
        return f"<pool {self.name}: {self.blocks} blocks of {self.block_tokens} tokens>"
