"""A driver that fails to unmap, as after a sticky error. Only CUDA's double can be made to."""

import re
import threading

import kvferry
from neighbours import SAME_HOST, mapped_pull
from sidecar import sidecars
from support import WAIT_S, eventually
from vram import CHUNK_BYTES, Blocks, Cuda


def test_a_pool_that_cannot_be_unmapped_still_closes_and_the_log_says_why(monkeypatch):
    monkeypatch.setenv("CUDA_DOUBLE_FAILS_IPC_CLOSES", "1")
    with sidecars(1) as [node]:
        client = kvferry.Client(node.url)
        pool = Blocks(Cuda().allocate(CHUNK_BYTES), 4, 1000).attach(client, "kv")
        offer = client.offer(pool, [0], lease_ms=3_600_000)

        threading.Thread(target=client.close, daemon=True).start()

        eventually(lambda: pool.is_closed)
        assert offer.wait(WAIT_S) != "held"
        eventually(lambda: "could not be unmapped: cuIpcCloseMemHandle" in node.log.read_text())


def test_a_neighbours_pool_that_cannot_be_unmapped_is_logged_too(monkeypatch):
    monkeypatch.setenv("CUDA_DOUBLE_FAILS_IPC_CLOSES", "1")
    with sidecars(1, SAME_HOST, "--kvferry.same-gpu=true") as [node], kvferry.Client(node.url) as client:
        source, target = (Blocks(Cuda().allocate(CHUNK_BYTES), 4, 1000).attach(client, name) for name in "ab")
        mapped_pull(client, client, source, target)

        source.close()

        eventually(lambda: re.search("of the node at .* be unmapped: cuIpcCloseMemHandle", node.log.read_text()))
