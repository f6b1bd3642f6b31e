"""How much of a transfer is left after the last layer, when each layer is marked ready as prefill finishes it.

With --device cuda the prefill is the arithmetic of one rank of Llama-70B at TP8, and each mark waits for a CUDA event.
Otherwise it is a clock.
"""

import argparse
import math
import statistics
import time
from collections.abc import Callable

import torch

import kvferry
from engines import HEAD_DIM, LAYERS, Engines, Shape, two_clients

WIDTH, QUERY_HEADS, MLP_WIDTH = 8192, 8, 3584
WARM_UPS, ROUNDS = 5000, 21

Prefill = Callable[[kvferry.Offer | None, list[int]], float]
"""Runs all layers over these blocks, marks them on the offer if there is one, and returns when the last had ended."""


def mark(offer: kvferry.Offer | None, layers: int, after: torch.cuda.Event | None = None) -> None:
    if offer and layers < LAYERS:
        offer.mark_ready(layers=layers, after=after)
    elif offer:
        offer.complete(after=after)


def paced(prefill_s: float) -> Prefill:
    def run(offer: kvferry.Offer | None, _: list[int]) -> float:
        start = time.perf_counter()
        for layers in range(1, LAYERS + 1):
            time.sleep(max(0, start + prefill_s * layers / LAYERS - time.perf_counter()))
            mark(offer, layers)
        return start + prefill_s

    return run


def computed(engines: Engines, tokens: int) -> Prefill:
    """It has no all-reduce, norm or rotation to wait for, so it is faster than the real rank."""

    def noise(rows: int, columns: int) -> torch.Tensor:
        return torch.randn(rows, columns, dtype=torch.bfloat16, device="cuda") / math.sqrt(columns)

    hidden, projection = noise(tokens, WIDTH), noise(WIDTH, (QUERY_HEADS + 2) * HEAD_DIM)
    output, up, down = noise(QUERY_HEADS * HEAD_DIM, WIDTH), noise(WIDTH, 2 * MLP_WIDTH), noise(MLP_WIDTH, WIDTH)

    def layer(cache: torch.Tensor, blocks: torch.Tensor) -> None:
        heads = (hidden @ projection).view(tokens, -1, HEAD_DIM)
        # New noise each time, so that a layer that moved too early is seen.
        cache[blocks] = torch.empty((len(blocks), *cache.shape[1:]), dtype=cache.dtype, device="cuda").random_()
        query, key, value = (part.transpose(0, 1)[None] for part in torch.split(heads, [QUERY_HEADS, 1, 1], 1))
        mixed = torch.nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)
        gate, signal = (mixed[0].transpose(0, 1).flatten(1) @ output @ up).chunk(2, 1)
        torch.matmul(torch.nn.functional.silu(gate) * signal, down)

    def run(offer: kvferry.Offer | None, blocks: list[int]) -> float:
        ids = torch.tensor(blocks, device="cuda")
        for layers, cache in enumerate(engines.source, 1):
            layer(cache, ids)
            mark(offer, layers, torch.cuda.current_stream().record_event(torch.cuda.Event(blocking=True)))  # type: ignore[no-untyped-call]
        torch.cuda.synchronize()
        return time.perf_counter()

    return run


def measure(engines: Engines, prefill: Prefill) -> tuple[float, float, float, float]:
    """In seconds: prefill alone, a whole transfer after it, prefill while streaming, and what is then left."""
    blocks = engines.shuffled()
    start = time.perf_counter()
    alone_s = prefill(None, blocks[0]) - start
    whole_s = engines.timed_request_s()
    offer = engines.prefill.offer(engines.source_pool, blocks[0], complete=False)
    pull = engines.decode.pull(engines.target_pool, blocks[1], offer.source)
    start = time.perf_counter()
    end = prefill(offer, blocks[0])
    pull.wait()
    left_s = time.perf_counter() - end
    engines.check(pull, blocks)
    return alone_s, whole_s, end - start, left_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--tokens", type=int, default=8192)
    parser.add_argument("--prefill-ms", type=float, default=225, help="of the clock")
    parser.add_argument("--per-layer", action="store_true", help="allocate each layer apart, and not as one slab")
    options = parser.parse_args()
    with two_clients() as clients:
        engines = Engines(clients, Shape(per_layer=options.per_layer), options.tokens, options.device)
        prefill = computed(engines, options.tokens) if options.device == "cuda" else paced(options.prefill_ms / 1e3)
        cold = [measure(engines, prefill) for _ in range(3)]
        engines.warm_up(WARM_UPS)
        warm = [measure(engines, prefill) for _ in range(ROUNDS)]
    for name, chosen in (("The first three", cold), (f"After {WARM_UPS} small ones", warm)):
        alone, whole, streaming, left = (1e3 * statistics.median(column) for column in zip(*chosen, strict=True))
        print(
            f"{name}: prefill takes {alone:.0f} ms alone and {streaming:.0f} ms while streaming. "
            f"The whole transfer takes {whole:.1f} ms; streaming leaves {left:.1f} ms, {100 * left / whole:.1f}% of it."
        )


if __name__ == "__main__":
    main()
