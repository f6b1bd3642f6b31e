import numpy
import pytest
import torch

import kvferry
from hybrid import assert_hybrid_moves
from kvferry import Group, KVFerryError, Section
from support import WAIT_S


@pytest.mark.parametrize(("prefill_ranks", "decode_ranks"), [(1, 4), (4, 1), (2, 2)])
def test_a_hybrid_model_moves_between_any_parallelism(prefill, decode, prefill_ranks, decode_ranks):
    assert_hybrid_moves(prefill, prefill_ranks, decode, decode_ranks, "cpu")


def overlaid(pages, blocks):
    """Two groups over the same pages, as a hybrid allocator has them. A page is two blocks of attention."""
    return {
        "full": Group(Section(pages[:blocks].reshape(2 * blocks, 4, 8), "BN"), layer_ids=[0]),
        "mamba": Group(Section(pages[:blocks, :50], "B"), layer_ids=[1], state=True),
        "aux": Group(Section(pages[-1:], "B"), layer_ids=[1], state=True),
    }


def test_groups_that_share_memory_share_their_blocks_and_grow_in_step(prefill):
    pages = kvferry.shared_array((9, 64), numpy.uint8)
    pages[:] = numpy.arange(9)[:, None]
    pool = prefill.attach_groups("kv", overlaid(pages, 6), model="test")
    offer = prefill.offer(pool, {"full": [0], "mamba": [1], "aux": []})

    for clash in ({"full": [3], "mamba": [4]}, {"full": [4], "mamba": [0]}, {"full": [9], "mamba": [4]}):
        pull = prefill.pull(pool, clash | {"aux": []}, offer.source)
        assert (pull.wait(WAIT_S), pull.error.code) == ("failed", "blocks_in_use")
    with pytest.raises(KVFerryError, match="12 blocks do not divide evenly among 8"):
        pool.grow({"mamba": overlaid(pages, 8)["mamba"]})
    pool.grow(overlaid(pages, 8))

    assert prefill.pull(pool, {"full": [13], "mamba": [7], "aux": []}, offer.source).wait(WAIT_S) == "done"
    assert pages[6].tolist() == [6] * 32 + [0] * 32
    assert pages[7].tolist() == [1] * 50 + [7] * 14


def test_groups_that_overlap_askew_are_refused(prefill):
    pages = kvferry.shared_array((9 * 64,), numpy.uint8)
    groups = {
        name: Group(Section(pages[start : start + 512].reshape(8, 64), "B"), layer_ids=[layer])
        for layer, (name, start) in enumerate([("one", 0), ("other", 32)])
    }

    with pytest.raises(KVFerryError, match="groups one and other share memory: their blocks do not line up"):
        prefill.attach_groups("kv", groups, model="test")


def test_opaque_pages_move_whole_and_only_between_equal_formats(prefill, decode):
    def attach(client, name, pages, page_format):
        group = Group(Section(pages, "LBH", page_format=page_format), block_tokens=16)
        return client.attach_groups(name, {"kv": group}, model="test")

    source, target = torch.rand(2, 4, 3, 100), torch.zeros(2, 4, 3, 100)
    offer = prefill.offer(attach(prefill, "kv", source, "amx"), [3, 1], tokens=17)

    refused = decode.pull(attach(decode, "other", target, "vec"), [0, 2], offer.source)
    assert refused.wait(WAIT_S) == "failed"
    assert "page_format is 'vec' here and 'amx' at the source" in refused.error.detail
    assert not target.any()

    assert decode.pull(attach(decode, "kv", target, "amx"), [0, 2], offer.source).wait(WAIT_S) == "done"
    assert torch.equal(target[:, [0, 2]], source[:, [3, 1]])


@pytest.mark.parametrize(
    ("group", "complaint"),
    [
        (Group(Section(torch.zeros(2, 4, 8), "LB"), layer_ids=[5]), "has 2 layers"),
        (Group({"a": Section(torch.zeros(4, 8), "B"), "b": Section(torch.zeros(5, 8), "B")}), r"blocks: \[4, 5\]"),
        (Group({"a": Section(torch.zeros(4, 8), "B"), "b": Section(torch.zeros(4), "B")}), "group kv, section b: "),
        (Group(Section(torch.zeros(4, 8), "B", page_format="amx")), "needs one block_tokens"),
        (Group(Section(torch.zeros(4, 2, 8), "BN", page_format="amx")), "has no N"),
    ],
)
def test_a_group_that_contradicts_itself_is_named(prefill, group, complaint):
    with pytest.raises(ValueError, match=complaint):
        prefill.attach_groups("kv", {"kv": group}, model="test")
