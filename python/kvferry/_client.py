from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import re
import secrets
import ssl
import threading
import weakref
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

from kvferry._blocks import Blocks, Tokens, fields_of, numbers
from kvferry._courier import Courier
from kvferry._errors import KVFerryError, error_in
from kvferry._groups import DEFAULT_NAME, Group, Section, Survey
from kvferry._memory import Memory
from kvferry._pool import Pool
from kvferry._rest import Rest
from kvferry._token import Token
from kvferry._transfers import Book, Event, Offer, Pull, Transfer, require_recorded

T = TypeVar("T", bound=Transfer)


class Client:
    """An engine's connection to its sidecar. Only attaching, growing and closing block; any thread may call.

    Finish all GPU work on blocks before offering them as ready or pulling into them, or give its event as `after`.
    Reuse them only once that transfer is final.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8080",
        token: str | None = None,
        *,
        token_file: str | os.PathLike[str] | None = None,
        ssl_context: ssl.SSLContext | None = None,
    ) -> None:
        """With neither `token` nor `token_file`, KVFERRY_TOKEN_FILE applies, or else KVFERRY_TOKEN."""
        self._url = url
        self._token = Token(token, token_file)
        self._ssl_context = ssl_context
        self._book = Book()
        self._courier = Courier(self._connect(), self._book)
        self._pools: weakref.WeakSet[Pool] = weakref.WeakSet()  # An open one is held by its own thread.
        self._closed = False
        self._id_key = secrets.token_bytes(32)
        self._id_numbers = itertools.count()

    def attach(
        self,
        name: str,
        tensors: Any,
        *,
        order: str,
        model: str,
        layers: int | None = None,
        kv_heads: int | None = None,
        first_layer: int = 0,
        first_head: int = 0,
        dtype: str | None = None,
    ) -> Pool:
        """Makes a pool of one group with one section, in place. `Section` and `Group` explain the arguments."""
        section = Section(tensors, order, kv_heads=kv_heads, first_head=first_head, dtype=dtype)
        groups = {DEFAULT_NAME: Group(section, first_layer=first_layer)}
        return self.attach_groups(name, groups, model=model, layers=layers)

    def attach_groups(self, name: str, groups: Mapping[str, Group], *, model: str, layers: int | None = None) -> Pool:
        """Makes a pool of PyTorch tensors, CUDA arrays or shared NumPy arrays, in place.

        A rank that holds some of the layers gives the whole model's number of `layers`.
        """
        self._book.require_own_process()
        if self._closed:
            raise ValueError("this client is closed")
        pool = Pool(name, Memory(Survey(groups), model, layers), self._connect(), self._book, self._courier)
        self._pools.add(pool)
        return pool

    def offer(
        self,
        pool: Pool,
        blocks: Blocks,
        *,
        tokens: Tokens = None,
        first_token: Tokens = None,
        lease_ms: int | None = None,
        complete: bool = True,
        after: Event | None = None,
        id: str | None = None,
        traceparent: str | None = None,
    ) -> Offer:
        """Offers blocks that hold the tokens from `first_token` up to `tokens`, by default all that they can.

        Unless it is `complete`, none of it moves until `Offer.mark_ready` or `Offer.complete` says that it may.
        """
        fields = fields_of(blocks, first_token, tokens) | numbers(lease_ms=lease_ms) | {"complete": bool(complete)}
        return self._start(Offer, id, pool, fields, after, traceparent)

    def pull(
        self,
        pool: Pool,
        blocks: Blocks,
        sources: str | Iterable[str],
        *,
        first_token: Tokens = None,
        timeout_ms: int | None = None,
        reader_index: int = 0,
        reader_count: int = 1,
        after: Event | None = None,
        id: str | None = None,
        traceparent: str | None = None,
    ) -> Pull:
        """Fills blocks with the offers' tokens from `first_token` on. With no blocks, it declines the offers."""
        fields = fields_of(blocks, first_token) | numbers(timeout_ms=timeout_ms)
        reader = numbers(index=reader_index, count=reader_count)
        return self._start(Pull, id, pool, fields | {"sources": _listed(sources), "reader": reader}, after, traceparent)

    def renew(self, sources: str | Iterable[str], lease_ms: int | None = None) -> Future[list[KVFerryError | None]]:
        """Extends leases while a request queues. The result has None for each source that was renewed."""
        body = {"sources": _listed(sources), **numbers(lease_ms=lease_ms)}
        result: Future[list[KVFerryError | None]] = Future()
        result.set_running_or_notify_cancel()

        def ask() -> None:
            try:
                with contextlib.closing(self._connect()) as rest:
                    renewals = rest.call("POST", "/v1/decode/renewals", body)["renewals"]
                result.set_result([error_in(renewal) for renewal in renewals])
            except KVFerryError as error:
                result.set_exception(error)

        # The answer waits for peers, so it must not queue with offers and pulls.
        threading.Thread(target=ask, name="kvferry-renewal", daemon=True).start()
        return result

    def poll(self) -> list[Transfer]:
        """The offers and pulls that have become final since the last call."""
        return self._book.collect_all()

    def close(self) -> None:
        """Closes every pool, which makes all transfers final."""
        self._closed = True
        for pool in list(self._pools):
            pool.close()
        self._courier.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _connect(self) -> Rest:
        return Rest(self._url, self._token, self._ssl_context)

    def _start(
        self,
        kind: type[T],
        id: str | None,
        pool: Pool,
        fields: dict[str, Any],
        after: Event | None,
        traceparent: str | None,
    ) -> T:
        require_recorded(after)
        if pool._book is not self._book:
            raise ValueError(f"{pool!r} was attached by another client")
        if id is not None and not re.fullmatch(r"[\w-][\w.:-]{0,127}", id, re.ASCII):
            raise ValueError(f"an id is 1 to 128 of A-Z, a-z, 0-9, '_', '-', '.' and ':', unlike {id!r}")
        transfer = kind(id or self._new_id(), id is not None, pool)
        # It can be an end user's text. What no header can carry is no trace, and the standard has that ignored.
        if traceparent and re.fullmatch(r"[ -~]{55,256}", traceparent):
            transfer._traceparent = traceparent
        self._book.add(transfer)
        body = {"pool": transfer._pool_address} | fields
        # In this order, an attachment that ends meanwhile finds the transfer in the book.
        if transfer._attachment.has_ended:
            self._book.fail(transfer, pool._unavailable())
        elif after is None:
            self._courier.send("PUT", transfer, body)
        else:
            pool._usher.send("PUT", transfer, body, after)
        return transfer

    def _new_id(self) -> str:
        """128 unguessable bits, without a system call, which would hand the GIL to another thread in mid-step."""
        return hashlib.blake2b(b"%d" % next(self._id_numbers), key=self._id_key, digest_size=16).hexdigest()


def _listed(sources: str | Iterable[str]) -> list[str]:
    listed = [sources] if isinstance(sources, str) else list(sources)
    if not all(isinstance(source, str) for source in listed):
        raise TypeError("a source is a string: Offer.source")
    return listed
