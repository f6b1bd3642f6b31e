"""Handles for offers and pulls, and the book of those that the caller has not yet collected."""

from __future__ import annotations

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from kvferry._blocks import Blocks, Tokens, fields_of, numbers
from kvferry._errors import KVFerryError, error_in

if TYPE_CHECKING:
    from kvferry._attachment import Attachment
    from kvferry._pool import Pool

ID_MEMORY_S = 610  # A little longer than the sidecar keeps final records.


class Event(Protocol):
    """A point in a GPU's stream, such as a `torch.cuda.Event`."""

    def synchronize(self) -> object: ...


def require_recorded(event: Event | None) -> None:
    if event is not None and not callable(getattr(event, "synchronize", None)):
        raise TypeError(f"after is an event such as torch.cuda.Event, not {type(event).__name__}")
    # PyTorch makes the real event at the first record(), and until then waiting for it returns at once.
    if getattr(event, "cuda_event", None) == 0:
        raise ValueError("this event has not been recorded")


class Transfer:
    """An offer or a pull. Its blocks may be reused once it `is_final`, and not before."""

    kind: ClassVar[str]
    _collection: ClassVar[str]
    _first_state: ClassVar[str]

    def __init__(self, id: str, id_was_chosen: bool, pool: Pool) -> None:
        self.id = id
        self.state = self._first_state
        self.error: KVFerryError | None = None
        self._id_was_chosen = id_was_chosen
        self._pool = pool
        self._attachment = pool._attachment
        self._pool_address = self._attachment.address
        self._was_put = False
        self._withdrawn_for: KVFerryError | None = None
        self._traceparent: str | None = None
        self._final = threading.Event()

    @property
    def is_final(self) -> bool:
        return self._final.is_set()

    def wait(self, timeout_s: float | None = None) -> str:
        """Blocks until the state is final, and returns it. `poll` will not report this transfer afterwards."""
        self._pool._book.require_own_process()
        if not self._final.wait(timeout_s):
            raise TimeoutError(f"{self!r} is not final yet, so its blocks are still in use")
        self._pool._book.collect(self)
        return self.state

    def cancel(self) -> None:
        """Asks for an end. The blocks stay in use until the state is final."""
        self._ask("DELETE")

    def _ask(self, method: str) -> None:
        self._pool._book.require_own_process()
        self._pool._courier.send(method, self)

    @property
    def _path(self) -> str:
        return f"{self._collection}/{self.id}"

    def _note(self, status: Mapping[str, Any]) -> None:
        """Takes what a status says besides the state."""

    def _finish(self, status: Mapping[str, Any]) -> None:
        self.error = error_in(status)
        if self._withdrawn_for and status["state"] == "cancelled" and not self.error:
            self.error, self.state = self._withdrawn_for, "failed"
        else:
            self.state = status["state"]
        self._final.set()

    def __repr__(self) -> str:
        return f"<{self.kind} {self.id}: {self.state}{f' ({self.error})' if self.error else ''}>"


class Offer(Transfer):
    """`held`, then `released`, `expired` or `cancelled`; or `failed`, if a call was refused or the sidecar has gone."""

    kind = "offer"
    _collection = "/v1/prefill/offers"
    _first_state = "held"

    @property
    def source(self) -> str:
        """What a pull needs to find this offer. It is valid at once."""
        return f"{self._pool_address}/{self.id}"

    def grow(self, blocks: Blocks | None = None, *, tokens: Tokens = None, first_token: Tokens = None) -> None:
        """Gives an incomplete offer its whole list of blocks so far, or a later end. None of that is ready yet."""
        self._patch(fields_of(blocks, first_token, tokens), None)

    def mark_ready(self, *, layers: int | None = None, tokens: int | None = None, after: Event | None = None) -> None:
        """Once `after` has happened, the layers with ids below `layers` hold the tokens below `tokens`, and may move.

        A bound that is left out means all. This returns at once, and another thread waits for the event.
        """
        if layers is None and tokens is None:
            raise ValueError("give layers, tokens or both; or call complete()")
        self._patch(numbers(ready_layers=layers, ready_tokens=tokens), after)

    def complete(self, *, after: Event | None = None) -> None:
        """Once `after` has happened, all of the offer is ready, its states included, and pulls can end."""
        self._patch({"complete": True}, after)

    def _patch(self, body: Mapping[str, Any], after: Event | None) -> None:
        self._pool._book.require_own_process()
        require_recorded(after)
        self._pool._usher.send("PATCH", self, body, after)


class Pull(Transfer):
    """`running`, then `done`, `failed` or `cancelled`. Only after `done` do the blocks hold the KV."""

    kind = "pull"
    _collection = "/v1/decode/pulls"
    _first_state = "running"

    path: str | None = None
    bytes = 0
    total_bytes: int | None = None

    def refresh(self) -> None:
        """Asks how far it has come. `bytes`, `total_bytes` and `path` follow once the sidecar has answered."""
        self._ask("GET")

    def _note(self, status: Mapping[str, Any]) -> None:
        self.path = status.get("path", self.path)
        self.bytes = status.get("bytes", self.bytes)
        self.total_bytes = self.bytes if status["state"] == "done" else status.get("total_bytes", self.total_bytes)

    def _finish(self, status: Mapping[str, Any]) -> None:
        if status["state"] == "done" and self.path in ("direct", "mixed"):
            try:
                self._attachment.flush_nic_writes()
            except KVFerryError as error:
                status = _failure(error)
        super()._finish(status)


def _failure(error: KVFerryError) -> dict[str, object]:
    return {"state": "failed", "error": {"code": error.code, "detail": error.detail}}


class Book:
    """Makes each transfer final exactly once, whichever thread hears of it first."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: dict[tuple[str, str], Transfer] = {}
        self._finished: dict[Transfer, None] = {}
        self._spent: OrderedDict[tuple[str, str], float] = OrderedDict()
        self._pid = os.getpid()

    @property
    def is_inherited(self) -> bool:
        """A forked child has none of the threads that would make a transfer final."""
        return os.getpid() != self._pid

    def require_own_process(self) -> None:
        if self.is_inherited:
            raise RuntimeError(f"this client stayed with process {self._pid} at a fork: make a new one here")

    def add(self, transfer: Transfer) -> None:
        """Under an id that it still knows, the sidecar would answer with the old outcome and move nothing."""
        self.require_own_process()
        key = (transfer.kind, transfer.id)
        with self._lock:
            while self._spent and next(iter(self._spent.values())) < time.monotonic() - ID_MEMORY_S:
                self._spent.popitem(last=False)
            if key in self._open or key in self._spent:
                raise ValueError(f"{transfer.kind} id {transfer.id} is in use, or was in the last 10 minutes")
            self._open[key] = transfer

    def open_in(self, attachment: Attachment) -> list[Transfer]:
        with self._lock:
            return [transfer for transfer in self._open.values() if transfer._attachment is attachment]

    def record(self, transfer: Transfer, status: Mapping[str, Any]) -> None:
        with self._lock:
            if transfer.is_final:
                return
            transfer._note(status)
            if status["state"] != transfer._first_state:
                key = (transfer.kind, transfer.id)
                del self._open[key]
                if transfer._id_was_chosen:
                    self._spent[key] = time.monotonic()
                self._finished[transfer] = None
                transfer._finish(status)

    def record_event(self, attachment: Attachment, event: Mapping[str, Any]) -> None:
        transfer = self._open.get((event["kind"], event["id"]))
        if transfer and transfer._attachment is attachment:
            self.record(transfer, event)

    def fail(self, transfer: Transfer, error: KVFerryError) -> None:
        self.record(transfer, _failure(error))

    def collect(self, transfer: Transfer) -> None:
        with self._lock:
            self._finished.pop(transfer, None)

    def collect_all(self) -> list[Transfer]:
        self.require_own_process()
        with self._lock:
            finished, self._finished = self._finished, {}
        return list(finished)
