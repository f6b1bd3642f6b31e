import os

import pytest

import kvferry
from sidecar import sidecars

# Most of these nodes live for seconds, and the optimising compiler and the warm-up would double what each costs.
os.environ.setdefault("KVFERRY_JAVA_OPTS", "-XX:TieredStopAtLevel=1")
os.environ.setdefault("KVFERRY_WARM_UP", "false")


@pytest.fixture(scope="session")
def nodes():
    with sidecars(2) as started:
        yield started


@pytest.fixture
def prefill(nodes):
    with kvferry.Client(nodes[0].url) as client:
        yield client


@pytest.fixture
def decode(nodes):
    with kvferry.Client(nodes[1].url) as client:
        yield client
