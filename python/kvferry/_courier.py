"""The thread that makes a client's calls, in order."""

import math
import queue
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kvferry._errors import KVFerryError, NoAnswerError
from kvferry._rest import Rest
from kvferry._transfers import Book, Transfer

RETRY_PAUSE_S = 0.05
MARK_FIELDS = frozenset(("ready_layers", "ready_tokens"))

Body = Mapping[str, Any] | None


@dataclass
class _Call:
    method: str
    transfer: Transfer
    body: Body

    def is_outdated_by(self, later: "_Call") -> bool:
        """A batch's marks can come faster than calls can be made, and a higher one says all that a lower one does."""
        if self.body is None or later.body is None:
            return self.method == later.method
        are_marks = all(body and body.keys() <= MARK_FIELDS for body in (self.body, later.body))
        return are_marks and all(
            self.body.get(field, math.inf) <= later.body.get(field, math.inf) for field in MARK_FIELDS
        )


class Courier:
    """A lost answer says nothing about the blocks, so each call is repeated until it is answered or its pool ends."""

    def __init__(self, rest: Rest, book: Book) -> None:
        self._rest = rest
        self._book = book
        self._calls: queue.SimpleQueue[_Call | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._last_queued: dict[Transfer, _Call] = {}
        threading.Thread(target=self._run, name="kvferry-courier", daemon=True).start()

    def send(self, method: str, transfer: Transfer, body: Body = None) -> None:
        call = _Call(method, transfer, body)
        with self._lock:
            if (last := self._last_queued.get(transfer)) and last.is_outdated_by(call):
                last.body = body
            else:
                self._last_queued[transfer] = call
                self._calls.put(call)

    def withdraw(self, transfer: Transfer, cause: KVFerryError) -> None:
        """An offer that cannot grow as it should must not be completed. Its blocks are in use until it is cancelled."""
        transfer._withdrawn_for = transfer._withdrawn_for or cause
        self.send("DELETE", transfer)

    def close(self) -> None:
        self._calls.put(None)

    def _run(self) -> None:
        while call := self._calls.get():
            with self._lock:
                if self._last_queued.get(call.transfer) is call:
                    del self._last_queued[call.transfer]
            if call.method != "PATCH" or not call.transfer._withdrawn_for:
                self._deliver(call.method, call.transfer, call.body)
        self._rest.close()

    def _deliver(self, method: str, transfer: Transfer, body: Body, earlier: KVFerryError | None = None) -> None:
        """`earlier` is the refusal to report if the sidecar turns out never to have started the transfer."""
        repeated = False
        while not transfer.is_final:
            try:
                status = self._rest.call(method, transfer._path, body)
            except NoAnswerError:
                repeated = True
                time.sleep(RETRY_PAUSE_S)
                continue
            except KVFerryError as refusal:
                self._on_refusal(method, transfer, refusal, repeated)
            else:
                if earlier and "pool" not in status:
                    self._book.fail(transfer, earlier)
                else:
                    self._book.record(transfer, status)
            return

    def _on_refusal(self, method: str, transfer: Transfer, refusal: KVFerryError, repeated: bool) -> None:
        if method == "DELETE" or refusal.code == "pool_not_found":
            return  # The transfer's own event, or the end of its pool, is still to come.
        if method == "PATCH":
            self.withdraw(transfer, refusal)
        elif method == "PUT" and (repeated or refusal.code == "internal") and refusal.code != "id_conflict":
            self._deliver("DELETE", transfer, None, refusal)  # An earlier copy may have landed, or may yet.
        elif method == "PUT" or refusal.code == "not_found":
            self._book.fail(transfer, refusal)
