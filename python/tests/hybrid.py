"""A model with full, window and Mamba layers, sharded as an engine would, for the CPU and GPU tests."""

import torch

from kvferry import Group, Section
from support import WAIT_S

TOKENS, WINDOW, KV_HEADS, BLOCKS = 21, 6, 2, 12
# The heads of each section of a Mamba layer's state, and a head's values.
STATE = {"conv_x": (8, 12), "conv_b": (2, 6), "conv_c": (2, 6), "ssm": (8, 40)}


def whole_request():
    """Each tensor has its layers first and its heads last but one."""
    torch.manual_seed(1)
    return {
        "full": torch.rand(2, TOKENS, 2, KV_HEADS, 16),
        "scales": torch.rand(2, TOKENS, 2, KV_HEADS, 1),
        "window": torch.rand(1, TOKENS, 2, KV_HEADS, 16),
        "aux": torch.rand(1, 1, 16),
    } | {name: torch.rand(3, heads, values) for name, (heads, values) in STATE.items()}


class Rank:
    def __init__(self, rank, ranks, block_tokens, device):
        self.rank, self.ranks, self.block_tokens = rank, ranks, block_tokens
        heads = len(self.heads_of(KV_HEADS))
        self.tensors = {
            name: torch.zeros(layers, BLOCKS, block_tokens, 2, heads, values, device=device)
            for name, layers, values in [("full", 2, 16), ("scales", 2, 1), ("window", 1, 16)]
        }
        # All sections of a state lie in one padded page.
        sizes = [len(self.heads_of(heads)) * values for heads, values in STATE.values()]
        pages = torch.zeros(3, BLOCKS, sum(sizes) + 5, device=device)
        for (name, (_, values)), piece in zip(STATE.items(), pages.split([*sizes, 5], -1), strict=False):
            self.tensors[name] = piece.unflatten(-1, (-1, values))
        self.tensors["aux"] = torch.zeros(1, BLOCKS, 1, 16)
        self.window_start = (TOKENS - WINDOW) // block_tokens * block_tokens
        ids = torch.randperm(BLOCKS).tolist()
        self.blocks = {
            "full": ids[: -(-TOKENS // block_tokens)],
            "window": ids[: -(-(TOKENS - self.window_start) // block_tokens)],
            "mamba": ids[:1],
            "aux": ids[1:2],
        }

    def heads_of(self, heads):
        first = self.rank * heads // self.ranks
        return range(first, max(first + 1, (self.rank + 1) * heads // self.ranks))

    def attach(self, client):
        def section(name, order, heads):
            return Section(self.tensors[name], order, kv_heads=heads, first_head=self.heads_of(heads).start)

        groups = {
            "full": Group({name: section(name, "LBNKH", KV_HEADS) for name in ("full", "scales")}, layer_ids=[2, 5]),
            "window": Group(section("window", "LBNKH", KV_HEADS), layer_ids=[4], window_tokens=WINDOW),
            "mamba": Group(
                {name: section(name, "LBH", heads) for name, (heads, _) in STATE.items()},
                layer_ids=[0, 1, 3],
                state=True,
            ),
            "aux": Group(section("aux", "LBH", 1), state=True),
        }
        return client.attach_groups(f"rank-{self.rank}", groups, model="hybrid")

    def fill(self, request, window_from):
        for name, whole in request.items():
            heads = self.heads_of(whole.shape[-2])
            own, tensor = whole[..., heads.start : heads.stop, :], self.tensors[name]
            if own.dim() == 3:
                tensor[:, self.blocks["aux" if name == "aux" else "mamba"][0]] = own
                continue
            is_window = name == "window"
            for token in range(window_from if is_window else 0, TOKENS):
                block, slot = divmod(token - (self.window_start if is_window else 0), self.block_tokens)
                tensor[:, self.blocks["window" if is_window else "full"][block], slot] = own[:, token]


def assert_hybrid_moves(prefill, prefill_ranks, decode, decode_ranks, device, on_done=lambda pull: None):
    request = whole_request()
    producers = [Rank(rank, prefill_ranks, 2, device) for rank in range(prefill_ranks)]
    consumers = [Rank(rank, decode_ranks, 4, device) for rank in range(decode_ranks)]
    window_from = producers[0].window_start
    for producer in producers:
        producer.fill(request, window_from)
    if device != "cpu":
        torch.cuda.synchronize()

    offers = [
        prefill.offer(rank.attach(prefill), rank.blocks, tokens=TOKENS, first_token={"window": rank.window_start})
        for rank in producers
    ]
    for consumer in consumers:
        pull = decode.pull(
            consumer.attach(decode),
            consumer.blocks,
            [offer.source for offer in offers],
            first_token={"window": consumer.window_start},
            reader_index=consumer.rank,
            reader_count=decode_ranks,
        )

        assert pull.wait(WAIT_S) == "done", pull.error
        on_done(pull)
        expected = Rank(consumer.rank, decode_ranks, 4, "cpu")
        expected.blocks = consumer.blocks
        expected.fill(request, window_from)
        for name, tensor in expected.tensors.items():
            assert torch.equal(consumer.tensors[name].cpu(), tensor), name
    assert {offer.wait(WAIT_S) for offer in offers} == {"released"}
