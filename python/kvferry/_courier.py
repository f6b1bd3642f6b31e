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

    def _deliver(self, method: str, transfer: Transfer, body: object) -> None:
        repeated = False
        while not transfer.is_final:
            try:
                self._book.record(transfer, self._rest.call(method, transfer._path, body))
                return
            except NoAnswerError:
                repeated = True
                time.sleep(RETRY_PAUSE_S)
            except KVFerryError as refusal:
                self._on_refusal(method, transfer, refusal, repeated)
                return

    def _on_refusal(self, method: str, transfer: Transfer, refusal: KVFerryError, repeated: bool) -> None:
        if method == "DELETE" or refusal.code == "pool_not_found":
            return  # The transfer's own event, or the end of its pool, is still to come.
        if method == "PUT" and (repeated or refusal.code == "internal") and refusal.code != "id_conflict":
            self._deliver("DELETE", transfer, None)  # An earlier copy of the call may have landed, or may yet.
        else:
            self._book.fail(transfer, refusal)
