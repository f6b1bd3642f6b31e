"""Layouts at the direct path's limits, on EFA's double."""

import kvferry
from shredded import Shredded
from vram import efa_sidecar


def test_layouts_with_too_many_kinds_of_fragment_to_read_are_packed():
    with efa_sidecar() as node, kvferry.Client(node.url) as client:
        Shredded(client, client).assert_is_packed(node)
