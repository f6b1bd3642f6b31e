"""The thread that makes a client's calls, in order."""

import queue
import threading
import time

from kvferry._errors import KVFerryError, NoAnswerError
from kvferry._rest import Rest
from kvferry._transfers import Book, Transfer

RETRY_PAUSE_S = 0.05


class Courier:
    """A lost answer says nothing about the blocks, so each call is repeated until it is answered or its pool ends."""

    def __init__(self, rest: Rest, book: Book) -> None:
        self._rest = rest
        self._book = book
        self._calls: queue.SimpleQueue[tuple[str, Transfer, object] | None] = queue.SimpleQueue()
        threading.Thread(target=self._run, name="kvferry-courier", daemon=True).start()

    def send(self, method: str, transfer: Transfer, body: object = None) -> None:
        self._calls.put((method, transfer, body))

    def close(self) -> None:
        self._calls.put(None)

    def _run(self) -> None:
        while call := self._calls.get():
            self._deliver(*call)
        self._rest.close()

    def _deliver(self, method: str, transfer: Transfer, body: object, earlier: KVFerryError | None = None) -> None:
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
        if method == "PUT" and (repeated or refusal.code == "internal") and refusal.code != "id_conflict":
            self._deliver("DELETE", transfer, None, refusal)  # An earlier copy may have landed, or may yet.
        else:
            self._book.fail(transfer, refusal)
