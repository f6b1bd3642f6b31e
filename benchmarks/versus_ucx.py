"""Llama-70B at TP8 over loopback tcp: KVFerry from Python, in turns with ucx_perftest's gets of one fragment."""

import argparse
import os
import socket
import statistics
import subprocess
import time
from pathlib import Path

from engines import LAYERS, Engines, Shape, two_clients

FRAGMENT_BYTES = 8192
ROUNDS = 5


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


if __name__ == "__main__":
    main()
