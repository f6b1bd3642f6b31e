"""A pool's stay with one sidecar process."""

import threading
from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from kvferry._attach import AttachSocket
from kvferry._complaints import Complaints
from kvferry._courier import RETRY_PAUSE_S, Body, Courier
from kvferry._errors import KVFerryError
from kvferry._rest import Rest
from kvferry._token import Token
from kvferry._transfers import Book, Transfer

LONG_POLL_MS = 20_000


class Attachment:
    """Each transfer belongs to one, and only that one's sidecar, or its end, can make the transfer final."""

    def __init__(
        self,
        pool_name: str,
        address: str,
        node_id: str,
        socket: AttachSocket,
        token: Token,
        flush_nic_writes: Callable[[], None],
    ) -> None:
        self.address = address
        self.node_id = node_id
        self.socket = socket
        self.flush_nic_writes = flush_nic_writes
        self.has_ended = False
        self.all_final = threading.Event()
        self._pool_name = pool_name
        self._calls, self._events = socket.open_line(token), socket.open_line(token)

    def call(self, rest: Rest, method: str, transfer: Transfer, body: Body) -> dict[str, Any]:
        head = {"call": f"{method} {transfer.kind}", "id": transfer.id, "traceparent": transfer._traceparent}
        status = self._calls and self._calls.call(head, body)
        return status or rest.call(method, transfer._path, body, self.node_id, transfer._traceparent)

    def _next_events(self, rest: Rest, cursor: str, wait_ms: int) -> dict[str, Any]:
        head = {"call": "GET events", "id": self.address, "after": cursor, "wait_ms": wait_ms}
        if batch := self._events and self._events.call(head):
            return batch
        query = urlencode({"pool": self.address, "after": cursor, "wait_ms": wait_ms})
        return rest.call("GET", f"/v1/events?{query}", node_id=self.node_id)

    def follow(self, rest: Rest, book: Book, courier: Courier) -> None:
        """Returns once the sidecar can no longer touch the pool, and every transfer is final."""
        self._follow_events(rest, book, courier)
        self.has_ended = True
        self.socket.await_release()
        for transfer in book.open_in(self):
            book.fail(transfer, self.closure())
        self.all_final.set()

    def closure(self) -> KVFerryError:
        return KVFerryError("pool_closed", f"pool {self._pool_name} was closed, or its sidecar has exited")

    def _follow_events(self, rest: Rest, book: Book, courier: Courier) -> None:
        complaints = Complaints(f"Pool {self._pool_name} cannot follow its transfers")
        cursor, wait_ms = "", LONG_POLL_MS
        while True:
            try:
                batch = self._next_events(rest, cursor, wait_ms)
            except KVFerryError as error:
                # No error says that the sidecar is done with the blocks.
                if self.socket.has_ended(RETRY_PAUSE_S):
                    return
                if error.code == "overloaded":
                    wait_ms = 0  # A sidecar with no room for another waiter still answers at once.
                elif error.code == "cursor_lost":
                    cursor = ""
                    for transfer in book.open_in(self):
                        courier.send("GET", transfer)
                elif error.code != "pool_not_found":
                    complaints.add(error)
            else:
                self.address = batch["address"]
                cursor, wait_ms = batch["cursor"], LONG_POLL_MS
                for event in batch["events"]:
                    book.record_event(self, event)
