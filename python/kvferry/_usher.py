"""The thread that holds a pool's offers' growth back until the GPU has caught up with it."""

import queue
import threading
from collections.abc import Mapping
from typing import Any

from kvferry._courier import Courier
from kvferry._errors import KVFerryError
from kvferry._transfers import Event, Offer


class Usher:
    """Nothing overtakes a call that waits, so completing an offer also waits for the events of its earlier marks."""

    def __init__(self, pool_name: str, courier: Courier) -> None:
        self._courier = courier
        self._calls: queue.SimpleQueue[tuple[Offer, Mapping[str, Any], Event | None] | None] = queue.SimpleQueue()
        threading.Thread(target=self._run, name=f"kvferry-usher-{pool_name}", daemon=True).start()

    def send(self, offer: Offer, body: Mapping[str, Any], after: Event | None) -> None:
        if after is not None and not callable(getattr(after, "synchronize", None)):
            raise TypeError(f"after is an event such as torch.cuda.Event, not {type(after).__name__}")
        # PyTorch makes the real event at the first record(), and until then waiting for it returns at once.
        if getattr(after, "cuda_event", None) == 0:
            raise ValueError("this event has not been recorded")
        self._calls.put((offer, body, after))

    def close(self) -> None:
        self._calls.put(None)

    def _run(self) -> None:
        while call := self._calls.get():
            self._admit(*call)

    def _admit(self, offer: Offer, body: Mapping[str, Any], after: Event | None) -> None:
        try:
            if after is not None and not offer.is_final:
                after.synchronize()
        except Exception as error:
            self._courier.withdraw(offer, KVFerryError("memory_failed", f"waiting for an event failed: {error}"))
        else:
            self._courier.send("PATCH", offer, body)
