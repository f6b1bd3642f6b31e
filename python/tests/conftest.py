import pytest

import kvferry
from sidecar import sidecars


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
