"""Llama-70B at TP8 over loopback tcp: KVFerry from Python, in turns with ucx_perftest's gets of one fragment.

With --device cuda it also measures how much the transfers slow an engine that is busy on the same GPU.
"""

import argparse
import os
import socket
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import torch

from engines import LAYERS, Engines, Shape, two_clients

FRAGMENT_BYTES = 8192
ROUNDS = 5
WINDOW_S = 2


def ucx_gb_per_s(perftest: Path, device: str, outstanding: int) -> float:
    on_gpu = device != "cpu"
    environment = os.environ | {"UCX_TLS": "tcp,cuda_copy" if on_gpu else "tcp", "UCX_NET_DEVICES": "lo"}
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = str(unused.getsockname()[1])
    test = f"-t ucp_get -s {FRAGMENT_BYTES} -n 40960 -w 2000 -O {outstanding} -m {'cuda' if on_gpu else 'host'} -f -v"
    with subprocess.Popen([perftest, "-p", port], env=environment, stdout=subprocess.DEVNULL) as server:
        try:
            for _ in range(20):
                time.sleep(0.5)  # It has no way to say that it is listening.
                command = [str(perftest), "127.0.0.1", "-p", port, *test.split()]
                client = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
                if client.returncode == 0:
                    return float(client.stdout.strip().split(",")[-1]) * FRAGMENT_BYTES / 1e9
            raise RuntimeError(f"ucx_perftest failed:\n{client.stdout}{client.stderr}")
        finally:
            server.kill()


def compare(engines: Engines, options: argparse.Namespace) -> None:
    depth = max((1, 16, 256), key=lambda outstanding: ucx_gb_per_s(options.ucx_perftest, options.device, outstanding))
    first_ms = engines.timed_request_s() * 1e3
    ours, theirs = [], []
    for _ in range(ROUNDS):
        theirs.append(ucx_gb_per_s(options.ucx_perftest, options.device, depth))
        ours.append(engines.request_bytes / statistics.median(engines.timed_request_s() for _ in range(7)) / 1e9)
        print(f"  KVFerry {ours[-1]:.2f} GB/s, UCX {theirs[-1]:.2f} GB/s", flush=True)
    our_median, their_median = statistics.median(ours), statistics.median(theirs)
    print(
        f"KVFerry {our_median:.2f} GB/s: {engines.request_bytes / our_median / 1e6:.1f} ms, the first {first_ms:.0f} ms"
    )
    print(f"UCX     {their_median:.2f} GB/s, at its best depth of {depth}")
    print(f"Ratio   {our_median / their_median:.1f}x")


def model_step(batch: int, layers: int) -> Callable[[], None]:
    """Matrix products of a 70B model's width, replayed as a CUDA graph and awaited, as an engine's step is."""
    weights = [torch.randn(8192, 8192, dtype=torch.bfloat16, device="cuda") for _ in range(8)]
    activations = torch.randn(batch, 8192, dtype=torch.bfloat16, device="cuda")
    output = activations @ weights[0]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for layer in range(layers):
            torch.matmul(activations, weights[layer % len(weights)], out=output)

    def step(_keep_alive: object = (weights, activations, output)) -> None:
        graph.replay()
        torch.cuda.synchronize()

    return step


def run_window(step: Callable[[], None], engines: Engines, in_flight: int) -> tuple[float, float]:
    """Returns steps a second and GB/s, while the stepping thread keeps that many requests moving."""
    requests = [engines.shuffled(half) for half in range(in_flight)]
    pulls = [engines.start(blocks) for blocks in requests]
    steps = moved_bytes = 0
    start = time.perf_counter()
    while (elapsed_s := time.perf_counter() - start) < WINDOW_S:
        step()
        steps += 1
        for half, pull in enumerate(pulls):
            if pull.state == "done":
                moved_bytes += pull.bytes
                pulls[half] = engines.start(requests[half])
    for pull, blocks in zip(pulls, requests, strict=True):
        engines.check(pull, blocks)
    return steps / elapsed_s, moved_bytes / elapsed_s / 1e9


def measure_busy_engine(engines: Engines) -> None:
    for name, step in (("decode", model_step(32, 400)), ("prefill", model_step(4096, 32))):
        run_window(step, engines, 2)
        windows = [(run_window(step, engines, 0), run_window(step, engines, 2)) for _ in range(ROUNDS)]
        kept = sorted(100 * moving[0] / alone[0] for alone, moving in windows)
        print(
            f"An engine busy with {name} steps of {1e3 / windows[0][0][0]:.0f} ms keeps {statistics.median(kept):.1f}% "
            f"of its speed ({kept[0]:.1f} to {kept[-1]:.1f}) "
            f"while {statistics.median(moving[1] for _, moving in windows):.2f} GB/s move"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ucx-perftest", type=Path, required=True)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--tokens", type=int, default=8192)
    parser.add_argument("--per-layer", action="store_true", help="allocate each layer apart, and not as one slab")
    options = parser.parse_args()
    with two_clients() as clients:
        engines = Engines(clients, Shape(per_layer=options.per_layer), options.tokens, options.device)
        print(f"{engines.request_blocks * LAYERS:,} fragments of {FRAGMENT_BYTES} bytes in {options.device} memory")
        compare(engines, options)
        if options.device == "cuda":
            measure_busy_engine(engines)


if __name__ == "__main__":
    main()
