"""Time to first token through vllm-router, and time in vLLM's loop, with KVFerryConnector and with NixlConnector.

The two pairs of servers take turns. Prefill answers from its prefix cache and decode has none, so that
the time is the handover's and not the model's.
"""

import argparse
import bisect
import contextlib
import random
import signal
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sidecar import sidecars
from timed_connectors import CALL, FLUSH_PERIOD_S, FOLDER_VARIABLE
from vllm_cluster import MODEL, Server, free_port, kvferry_config, router, vllm_server

ROLES = ("kv_producer", "kv_consumer")
OPTIONS = ("--dtype=bfloat16", "--max-model-len=8192", "--block-size=32", "--kv-cache-memory-bytes=1G")
SCHEDULER, WORKER = 0, 1  # KVConnectorRole
WARM_UP_TURNS = 2
REQUESTS_IN_TURN = 20
# Each prompt is computed once, which takes minutes on a CPU without bf16 instructions.
PREFILL_TIMEOUT_S = 1800
REQUEST_HOOKS = {
    "on_new_request",
    "get_num_new_matched_tokens",
    "get_loaded_kv_cache_group_ids",
    "get_external_cache_hit_sources",
    "update_state_after_alloc",
    "request_finished_all_groups",
}
LAYER_HOOKS = {"wait_for_layer_load", "save_kv_layer", "has_connector_metadata"}

Calls = dict[str, list[int]]
"""By hook, the CPU time of each call in nanoseconds."""


@dataclass
class Pair:
    name: str
    servers: list[Server]
    folders: list[Path]
    spans_ns: dict[int, list[range]] = field(default_factory=lambda: defaultdict(list))


@contextlib.contextmanager
def pair(name: str, nixl_settings: object = None, **environment: str) -> Iterator[Pair]:
    with contextlib.ExitStack() as cleanup:
        if name == "KVFerry":
            configs = list(map(kvferry_config, ROLES, cleanup.enter_context(sidecars(2))))
        else:
            configs = [
                {
                    "kv_connector": "NixlConnector",
                    "kv_role": role,
                    "kv_buffer_device": "cpu",
                    "kv_connector_extra_config": nixl_settings,
                }
                for role in ROLES
            ]
        folders = [Path(cleanup.enter_context(tempfile.TemporaryDirectory())) for _ in ROLES]
        servers = []
        for config, folder, caching in zip(
            configs, folders, ("--enable-prefix-caching", "--no-enable-prefix-caching"), strict=True
        ):
            own = {FOLDER_VARIABLE: str(folder), "VLLM_NIXL_SIDE_CHANNEL_PORT": str(free_port())}
            timed = config | {"kv_connector_module_path": "timed_connectors"}
            servers.append(cleanup.enter_context(vllm_server(MODEL, (*OPTIONS, caching), timed, **own, **environment)))
        yield Pair(name, [*servers, cleanup.enter_context(router(*servers))], folders)


@contextlib.contextmanager
def frozen(pair: Pair) -> Iterator[None]:
    """Idle workers spin, and would take the other pair's cores."""
    for server in reversed(pair.servers):
        server.signal(signal.SIGSTOP)
    yield
    for server in pair.servers:
        server.signal(signal.SIGCONT)


def first_token(pair: Pair, prompt: list[int]) -> range:
    start_ns = time.monotonic_ns()
    request = {"prompt": prompt, "max_tokens": 1, "temperature": 0}
    status, answer = pair.servers[-1].post("/v1/completions", request, PREFILL_TIMEOUT_S)
    if status != 200:
        raise RuntimeError(f"{pair.name} answered {status}: {answer}\n{pair.servers[1].log.read_text()[-4000:]}")
    return range(start_ns, time.monotonic_ns())


def calls_by_request(folder: Path, role: int, spans_ns: list[range]) -> list[Calls]:
    starts_ns = [span.start for span in spans_ns]
    requests: list[Calls] = [defaultdict(list) for _ in spans_ns]
    for path in folder.iterdir():
        for own_role, name, start_ns, cpu_ns in CALL.iter_unpack(path.read_bytes()):
            if own_role == role and start_ns in spans_ns[index := bisect.bisect(starts_ns, start_ns) - 1]:
                requests[index][name.rstrip(b"\0").decode()].append(cpu_ns)
    return requests


def loop_times_us(requests: list[Calls]) -> tuple[float, float]:
    """Medians of a request's own time, and of a step's.

    A request's time is all of the hooks that vLLM calls for it, and what its slowest call of each other hook takes
    beyond that hook's median. A step's time is those medians, without the layers' hooks.
    """
    hooks = {hook for calls in requests for hook in calls} - REQUEST_HOOKS - LAYER_HOOKS
    usual_ns = {hook: statistics.median(ns for calls in requests for ns in calls[hook]) for hook in hooks}
    own_ns = [
        sum(sum(calls[hook]) for hook in REQUEST_HOOKS)
        + sum(max(calls[hook]) - usual_ns[hook] for hook in hooks if calls[hook])
        for calls in requests
    ]
    return statistics.median(own_ns) / 1e3, sum(usual_ns.values()) / 1e3


def report(pair: Pair, tokens: int) -> None:
    spans_ns = pair.spans_ns[tokens]
    percentiles_ms = statistics.quantiles([len(span) / 1e6 for span in spans_ns], n=100, method="inclusive")
    loops = [
        loop_times_us(calls_by_request(folder, role, spans_ns))
        for folder in pair.folders
        for role in (WORKER, SCHEDULER)
    ]
    cells = [
        f"{percentiles_ms[49]:.0f} ms",
        f"{percentiles_ms[98]:.0f} ms",
        *(f"{own:.0f} + {step:.0f} us" for own, step in loops),
    ]
    print(f"| {tokens} | {pair.name} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, nargs="+", default=[129, 2049, 8161], help="a multiple of 32, and 1")
    parser.add_argument("--turns", type=int, default=10)
    parser.add_argument("--nixl-transports", default="tcp,self", help="UCX_TLS; 'all' lets it use shared memory")
    parser.add_argument("--nixl-threads", type=int, default=0, help="num_threads; vLLM's default is 4")
    arguments = parser.parse_args()
    text = random.Random(1).choices(range(300, 20_000), k=max(arguments.tokens))
    with (
        pair("KVFerry") as ours,
        pair(
            "NIXL", {"num_threads": arguments.nixl_threads}, UCX_TLS=arguments.nixl_transports, UCX_NET_DEVICES="lo"
        ) as theirs,
    ):
        for tokens in arguments.tokens:
            for turn in range(-WARM_UP_TURNS, arguments.turns):
                for each, other in ((ours, theirs), (theirs, ours)):
                    with frozen(other):
                        spans_ns = [first_token(each, text[:tokens]) for _ in range(1 + REQUESTS_IN_TURN)]
                    each.spans_ns[tokens] += spans_ns[1:] if turn >= 0 else []
        time.sleep(2 * FLUSH_PERIOD_S)
        print("| Tokens | Connector | TTFT p50 | p99 | Prefill: worker | scheduler | Decode: worker | scheduler |")
        print("|---" * 8 + "|")
        for tokens in arguments.tokens:
            report(ours, tokens)
            report(theirs, tokens)
        for each in (ours, theirs):
            computed = each.servers[1].metric("vllm:prompt_tokens_by_source_total", source="local_compute")
            if computed > each.servers[1].metric("vllm:request_success_total"):
                raise RuntimeError(f"{each.name}'s decode computed more than each prompt's last token")


if __name__ == "__main__":
    main()
