"""Llama-70B from Python in large and in tiny fragments, with its layers in one allocation and in one each."""

import argparse
import contextlib
import dataclasses
import statistics

from engines import Engines, Shape, two_clients

SHAPES = {
    "equal, 8 KiB": Shape(),
    "TP4 to TP8, token-major, 512 B": Shape("LBNHK", prefill_heads=2),
    "SGLang, page 1, 256 B": Shape("LKBNH", block_tokens=1),
}
WARM_UPS, REPEATS = 5, 9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--tokens", type=int, default=8192)
    options = parser.parse_args()
    with two_clients() as clients:
        for per_layer in (False, True):
            for name, slab in SHAPES.items():
                shape = dataclasses.replace(slab, per_layer=per_layer)
                with contextlib.closing(Engines(clients, shape, options.tokens, options.device)) as engines:
                    times_s = [engines.timed_request_s() for _ in range(WARM_UPS + REPEATS)]
                gb_per_s = engines.request_bytes / statistics.median(times_s[WARM_UPS:]) / 1e9
                print(f"{name:32}{'an allocation for each layer' if per_layer else 'one slab':30}{gb_per_s:5.2f} GB/s")


if __name__ == "__main__":
    main()
