"""The jar and the example, run as users run them."""

import json
import re
import socket
import subprocess
import urllib.request

import pytest

from support import ROOT, eventually, get_json, run_cli, run_example


def test_a_pretrained_model_decodes_the_same_tokens_through_two_sidecars(nodes):
    assert "All 32 greedy tokens are the same." in run_example(nodes)


def test_the_demo_moves_and_checks_a_request_under_a_small_memlock_limit():
    limited = ["bash", "-c", 'ulimit -l 64 && exec "$0" demo --memory host', ROOT / "bin/kvferry"]
    demo = subprocess.run(limited, capture_output=True, text=True, timeout=600)

    assert demo.returncode == 0, demo.stderr
    assert "Moved 320 MiB in 40,960 fragments of 8 KiB, host to host. Every byte is right." in demo.stdout
    assert "Path:  packed" in demo.stdout


def test_bench_runs_every_shape_between_running_nodes_and_leaves_nothing(nodes):
    bench = run_cli(
        "bench",
        "--prefill",
        nodes[0].url,
        "--decode",
        nodes[1].url,
        "--tokens=256",
        "--repeats=1",
        "--json",
        "--warm-up=9",
    )

    assert bench.returncode == 0, bench.stderr
    rows = {(row["model"], row["layout"]): row for row in json.loads(bench.stdout)["results"]}
    assert len(rows) == 36
    assert rows["llama-70b-tp8", "vllm"]["fragment_bytes"] == 8 << 10
    assert rows["llama-70b-tp8", "sglang"]["fragment_bytes"] == 256
    unequal = rows["llama-70b-tp4-to-tp8", "token-major"]
    assert (unequal["fragments"], unequal["fragment_bytes"]) == (80 * 256, 512)
    assert rows["deepseek-v3", "cross-layer"]["fragment_bytes"] == 4392 << 10
    assert all(row["bytes"] == row["fragments"] * row["fragment_bytes"] for row in rows.values())
    assert "[36/36]" in bench.stderr
    assert [get_json(f"{node.url}/v1/pools")["pools"] for node in nodes] == [[], []]


def test_bench_streams_a_request_and_checks_it(nodes):
    where = ["--prefill", nodes[0].url, "--decode", nodes[1].url, "--warm-up=0"]
    bench = run_cli("bench", *where, "--model=gpt-oss-120b-tp4", "--layout=vllm", "--tokens=256", "--prefill-ms=20")

    assert bench.returncode == 0, bench.stderr
    assert "after the last layer" in bench.stdout


@pytest.fixture
def no_pools_left(nodes):
    yield
    for node in nodes:
        urllib.request.urlopen(urllib.request.Request(f"{node.url}/v1/pools/kv", method="DELETE")).close()


@pytest.mark.usefixtures("no_pools_left")
def test_the_readme_walk_through_works_as_written(nodes, tmp_path):
    section = (ROOT / "README.md").read_text().split("## Move blocks with curl")[1]
    script = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)[1]
    script = script.replace("localhost:8081", nodes[0].url).replace("localhost:8082", nodes[1].url)

    result = subprocess.run(["bash", "-e", "-c", script], capture_output=True, text=True, cwd=tmp_path)

    assert result.returncode == 0, result.stderr
    assert "the same bytes" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["serve", "--kvferry.fabric.library=/missing/libfabric.so"], "cannot load libfabric: /missing/libfabric.so"),
        (["serve", "--server.address=0.0.0.0"], "set --kvferry.token too"),
        (["serve", "--kvferry.tokn=x"], "kvferry.tokn"),
        (["serve", "--kvferry.fabric.provider=carrier-pigeon"], "must be auto, efa, verbs or tcp"),
        (["serve", '--server.port="8081"'], "must be a whole number"),
        (["serve", "--server.address="], "server.address is empty"),
        (["serve", "--kvferry.token=s\u00e9same"], "printable ASCII"),
        (["serve", "--server.port", "8081"], "--property=value"),
        (["demo", "--memory=cuda:99"], "GPU"),
    ],
)
def test_what_is_missing_or_wrong_gets_one_line(arguments, complaint):
    result = run_cli(*arguments)

    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert complaint in line
    assert "Exception" not in result.stdout + line


def test_a_port_in_use_gets_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = run_cli("serve", f"--server.port={port}", "--kvferry.fabric.provider=tcp")

    assert result.stdout + result.stderr == f"kvferry: port {port} is in use: choose another with --server.port\n"


def test_too_few_ports_for_the_fabric_are_named(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for end in ("LOW", "HIGH"):
            monkeypatch.setenv(f"FI_TCP_PORT_{end}_RANGE", str(taken.getsockname()[1]))
        result = run_cli("serve", "--server.port=0")

    assert result.returncode == 1
    assert "FI_TCP_PORT_HIGH_RANGE has free ports" in result.stderr


def test_a_node_that_is_stopped_while_it_warms_up_announces_no_dead_url(tmp_path):
    attach_socket = tmp_path / "attach.sock"
    properties = ["--server.port=0", "--kvferry.warm-up=true", f"--kvferry.attach-socket={attach_socket}"]
    with subprocess.Popen([ROOT / "bin/kvferry", "serve", *properties], stdout=subprocess.PIPE, text=True) as node:
        try:
            eventually(attach_socket.exists)
        finally:
            node.terminate()

        assert "ready at http://127.0.0.1:-1" not in node.stdout.read()
