"""One process plays both engines, so that one clock times a request from its offer to its end."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import kvferry
from peers.ends import End, Moving
from peers.workloads import WORD_BYTES, Pools, Request, Side


@dataclass(frozen=True)
class _Pull:
    pull: kvferry.Pull
    paths: set[str]

    def has_ended(self, wait_s: float) -> bool:
        try:
            if self.pull.wait(wait_s) != "done":
                raise RuntimeError(f"the pull failed: {self.pull.error}")
        except TimeoutError:
            return False
        self.paths.add(str(self.pull.path))
        return True


class Ends(End):
    def __init__(self, pools: Pools, name: str, prefill_url: str, decode_url: str) -> None:
        super().__init__(pools)
        self._prefill, self._decode = kvferry.Client(prefill_url), kvferry.Client(decode_url)
        self._paths: set[str] = set()
        self._source = self._attach(self._prefill, name, Side.SOURCE)
        self._target = self._attach(self._decode, name, Side.TARGET)

    def _attach(self, client: kvferry.Client, name: str, side: Side) -> kvferry.Pool:
        shape = self.pools.shape
        sizes = shape.sizes(side, self.pools.blocks).values()
        cache = self.allocate(side, kvferry.shared_array).view(*sizes, shape.cell_bytes // WORD_BYTES)
        return client.attach(name, cache, order=shape.order, model=shape.name, kv_heads=shape.source_heads)

    def meet(self, greeting: Any) -> None:
        """A source is all that a pull needs."""

    def prepare(self, request: Request, **habits: int) -> Callable[[], Moving]:
        offered, pulled = request.source_blocks.tolist(), request.target_blocks.tolist()

        def start() -> Moving:
            offer = self._prefill.offer(self._source, offered)
            return _Pull(self._decode.pull(self._target, pulled, offer.source), self._paths)

        return start

    def describe_rounds(self) -> str:
        paths = " and ".join(sorted(self._paths))
        self._paths.clear()
        return paths
