from __future__ import annotations

import contextlib
import hashlib
import itertools
import operator
import os
import re
import secrets
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

from kvferry._attach import AttachSocket
from kvferry._courier import Courier
from kvferry._errors import KVFerryError, error_in
from kvferry._layout import leaves_of
from kvferry._memory import Memory
from kvferry._pool import Pool
from kvferry._rest import Rest
from kvferry._transfers import Book, Offer, Pull, Transfer

T = TypeVar("T", bound=Transfer)


class Client:
    """An engine's connection to its sidecar. Only attaching, growing and closing block; any thread may call.

    Finish all GPU work on blocks before offering them or pulling into them, and reuse them only once that transfer
    is final.
    """

    def __init__(self, url: str = "http://127.0.0.1:8080", token: str | None = None) -> None:
        """`token` defaults to KVFERRY_TOKEN."""
        self._url = url
        self._token = (os.environ.get("KVFERRY_TOKEN", "") if token is None else token).strip()
        self._book = Book()
        self._courier = Courier(self._connect(), self._book)
        self._pools: list[Pool] = []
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
        """Makes a pool of PyTorch tensors, CUDA arrays or shared NumPy arrays, in place.

        `order` names the axes, outermost first: Layer, Block, K-or-V part, Head and tokeN. One more, the last, holds a
        cell's values. An axis of size one may be left out, and leading L and K axes may be lists of tensors.

        A rank that holds part of the model gives the whole model's `layers` and `kv_heads`, and its own first ones.
        """
        if self._closed:
            raise ValueError("this client is closed")
        leaves = leaves_of(tensors, order)
        first = leaves[0]
        with contextlib.ExitStack() as undo:
            rest = undo.enter_context(contextlib.closing(self._connect()))
            node = rest.call("GET", "/v1/node")
            socket = AttachSocket(node["attach"]["socket"], node["attach"]["uid"], node["id"])
            undo.callback(socket.close)
            memory = Memory(leaves, order, socket)
            counts = first.counts
            layout = {
                "format": {
                    "model": model,
                    "layers": counts["L"] if layers is None else layers,
                    "kv_heads": counts["H"] if kv_heads is None else kv_heads,
                    "parts": counts["K"],
                    "dtype": dtype or first.dtype,
                    "cell_bytes": first.cell_bytes,
                },
                "shard": {
                    "first_layer": first_layer,
                    "layers": counts["L"],
                    "first_head": first_head,
                    "heads": counts["H"],
                },
                "blocks": counts["B"],
                "block_tokens": counts["N"],
                "views": [
                    leaf.view(place, first_layer, first_head) for leaf, place in zip(leaves, memory.places, strict=True)
                ],
            }
            status = socket.ask({"type": "pool", "name": name, "layout": layout})
            undo.pop_all()
        pool = Pool(status, memory, socket, rest, self._book, self._courier)
        self._pools.append(pool)
        return pool

    def offer(
        self,
        pool: Pool,
        blocks: Iterable[int],
        *,
        tokens: int | None = None,
        first_token: int = 0,
        lease_ms: int | None = None,
        id: str | None = None,
    ) -> Offer:
        """Offers blocks that hold the tokens from `first_token` up to `tokens`, by default all that they can."""
        return self._start(
            Offer, id, pool, blocks, **_numbers(tokens=tokens, first_token=first_token, lease_ms=lease_ms)
        )

    def pull(
        self,
        pool: Pool,
        blocks: Iterable[int],
        sources: str | Iterable[str],
        *,
        first_token: int = 0,
        timeout_ms: int | None = None,
        reader_index: int = 0,
        reader_count: int = 1,
        id: str | None = None,
    ) -> Pull:
        """Fills blocks with the offers' tokens from `first_token` on. With no blocks, it declines the offers."""
        reader = _numbers(index=reader_index, count=reader_count)
        numbers = _numbers(first_token=first_token, timeout_ms=timeout_ms)
        return self._start(Pull, id, pool, blocks, sources=_listed(sources), reader=reader, **numbers)

    def renew(self, sources: str | Iterable[str], lease_ms: int | None = None) -> Future[list[KVFerryError | None]]:
        """Extends leases while a request queues. The result has None for each source that was renewed."""
        body = {"sources": _listed(sources), **_numbers(lease_ms=lease_ms)}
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
        while self._pools:
            self._pools.pop().close()
        self._courier.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _connect(self) -> Rest:
        return Rest(self._url, self._token)

    def _start(self, kind: type[T], id: str | None, pool: Pool, blocks: Iterable[int], **fields: object) -> T:
        if pool._book is not self._book:
            raise ValueError(f"{pool!r} was attached by another client")
        if id is not None and not re.fullmatch(r"[\w-][\w.:-]{0,127}", id, re.ASCII):
            raise ValueError(f"an id is 1 to 128 of A-Z, a-z, 0-9, '_', '-', '.' and ':', unlike {id!r}")
        ids = blocks.tolist() if hasattr(blocks, "tolist") else blocks
        body = {"pool": pool.address, "blocks": list(map(operator.index, ids))} | fields
        transfer = kind(id or self._new_id(), id is not None, pool.address, self._book, self._cancel)
        self._book.add(transfer)
        if pool.is_closed:
            pool._fail_open_transfers()
        self._courier.send("PUT", transfer, body)
        return transfer

    def _new_id(self) -> str:
        """128 unguessable bits, without a system call, which would hand the GIL to another thread in mid-step."""
        return hashlib.blake2b(b"%d" % next(self._id_numbers), key=self._id_key, digest_size=16).hexdigest()

    def _cancel(self, transfer: Transfer) -> None:
        self._courier.send("DELETE", transfer)


def _listed(sources: str | Iterable[str]) -> list[str]:
    listed = [sources] if isinstance(sources, str) else list(sources)
    if not all(isinstance(source, str) for source in listed):
        raise TypeError("a source is a string: Offer.source")
    return listed


def _numbers(**fields: int | None) -> dict[str, int]:
    """Takes the values now: an element of a tensor is a view, which could change before the call is sent."""
    return {name: operator.index(value) for name, value in fields.items() if value is not None}
