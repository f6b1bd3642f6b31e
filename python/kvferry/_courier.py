"""The thread that makes a client's calls, in order."""

import math
import queue
import threading
import time
from collections import deque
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

    def is_worth_making(self) -> bool:
        if self.method == "GET":
            return self.transfer._was_put  # Its PUT may still wait for an event.
        return self.method != "PATCH" or not self.transfer._withdrawn_for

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
        self._postponed: deque[tuple[float, _Call]] = deque()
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
        """Fails a transfer that the sidecar has, or may yet get. Its blocks are in use until it is cancelled there."""
        transfer._withdrawn_for = transfer._withdrawn_for or cause
        self.send("DELETE", transfer)

    def close(self) -> None:
        self._calls.put(None)

    def _run(self) -> None:
        while call := self._next_call():
            with self._lock:
                if self._last_queued.get(call.transfer) is call:
                    del self._last_queued[call.transfer]
            if call.is_worth_making():
                call.transfer._was_put |= call.method == "PUT"
                self._deliver(call)
        self._rest.close()

    def _next_call(self) -> _Call | None:
        while self._postponed:
            due_s, call = self._postponed[0]
            try:
                return self._calls.get(timeout=max(0, due_s - time.monotonic()))
            except queue.Empty:
                self._postponed.popleft()
                return call
        return self._calls.get()

    def _deliver(self, call: _Call) -> None:
        transfer, repeated = call.transfer, False
        while not transfer.is_final:
            try:
                status = transfer._attachment.call(self._rest, call.method, transfer, call.body)
            except NoAnswerError:
                repeated = True
                time.sleep(RETRY_PAUSE_S)
                continue
            except KVFerryError as refusal:
                self._on_refusal(call, refusal, repeated)
            else:
                self._book.record(transfer, status)
            return

    def _on_refusal(self, call: _Call, refusal: KVFerryError, repeated: bool) -> None:
        if refusal.code == "pool_not_found":
            if call.method != "PUT":
                return  # The end of its pool is still to come.
            refusal = call.transfer._attachment.closure()
        may_have_landed = (repeated or refusal.code == "internal") and refusal.code != "id_conflict"
        if call.method == "PUT" and not may_have_landed:
            self._book.fail(call.transfer, refusal)
        elif call.method in ("PUT", "PATCH") or (call.method, refusal.code) == ("GET", "not_found"):
            self.withdraw(call.transfer, refusal)
        elif not any(waiting == call for _, waiting in self._postponed):
            # Only its answer may be able to end the transfer, and other transfers' calls need not wait for that.
            self._postponed.append((time.monotonic() + RETRY_PAUSE_S, call))
