"""Runs a Hugging Face model's prefill in one process and its decode in another, with its KV crossing two sidecars.

bin/kvferry serve --server.port=8081 &
bin/kvferry serve --server.port=8082 &
python examples/huggingface.py
"""

import argparse
import math
import multiprocessing
import random
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import torch
import transformers

import kvferry

SEEDED_LLAMA = "seeded-llama"
BLOCK_TOKENS = 16
PROMPT = (
    "A ferry crosses the river between two small towns, as it has done every day for a hundred years. "
    "One foggy morning the captain looked out from the bridge, and to her great surprise she saw"
)


@dataclass(frozen=True)
class Handover:
    """What a router would carry from prefill to decode."""

    source: str
    prompt_tokens: int
    first_token: int


class Engine:
    """A model, and a paged KV cache that is attached to a sidecar."""

    def __init__(self, name: str, device: str, sidecar_url: str) -> None:
        self.model, self.prompt = load(name, device)
        config = self.model.config
        heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        head_dim = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        blocks = 2 * math.ceil(self.prompt.shape[1] / BLOCK_TOKENS)
        shape = (config.num_hidden_layers, blocks, heads, BLOCK_TOKENS, 2, head_dim)
        self.pages = torch.zeros(shape, dtype=self.model.dtype, device=device)
        self.client = kvferry.Client(sidecar_url)
        self.pool = self.client.attach("example", self.pages, order="LBHNK", model=name)

    def allocate(self, tokens: int) -> list[int]:
        return random.sample(range(self.pool.blocks), math.ceil(tokens / BLOCK_TOKENS))

    def store(self, cache: Any, blocks: list[int], tokens: int) -> None:
        block_ids, slots = self.locate(blocks, tokens)
        for pages, layer in zip(self.pages, cache.layers, strict=True):
            pages[block_ids, :, slots] = torch.stack((layer.keys[0], layer.values[0]), dim=2).transpose(0, 1)

    def restore(self, blocks: list[int], tokens: int) -> Any:
        block_ids, slots = self.locate(blocks, tokens)
        cache = transformers.DynamicCache()
        for index, pages in enumerate(self.pages):
            keys, values = pages[block_ids, :, slots].permute(2, 1, 0, 3).contiguous()
            cache.update(keys[None], values[None], index)
        return cache

    def locate(self, blocks: list[int], tokens: int) -> tuple[torch.Tensor, torch.Tensor]:
        positions = torch.arange(tokens)
        return torch.tensor(blocks)[positions // BLOCK_TOKENS], positions % BLOCK_TOKENS

    def finish_gpu_work(self) -> None:
        """The sidecar does not know of the engine's streams, so this comes before every offer and pull."""
        if self.pages.is_cuda:
            torch.cuda.synchronize(self.pages.device)


def load(name: str, device: str) -> tuple[Any, torch.Tensor]:
    """Returns a model and its prompt."""
    auto_model: Any = transformers.AutoModelForCausalLM
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    if name != SEEDED_LLAMA:
        prompt = transformers.AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt").input_ids
        return auto_model.from_pretrained(name, dtype=torch.float32).to(device).eval(), prompt.to(device)
    torch.manual_seed(0)
    llama_8b = {"num_hidden_layers": 32, "num_key_value_heads": 8, "intermediate_size": 14336, "vocab_size": 128256}
    config = transformers.AutoConfig.for_model("llama", max_position_embeddings=8192, **llama_8b)
    with torch.device(device):
        # With fused attention in bf16, even one process gives different tokens from run to run.
        model = auto_model.from_config(config, dtype=torch.bfloat16, attn_implementation="eager")
        return model.eval(), torch.randint(config.vocab_size, (1, 2001))


@torch.inference_mode()
def step(model: Any, token_ids: torch.Tensor, cache: Any) -> int:
    return int(model(token_ids, past_key_values=cache, logits_to_keep=1).logits[0, -1].argmax())


def generate(model: Any, cache: Any, first_token: int, count: int) -> list[int]:
    tokens = [first_token]
    while len(tokens) < count:
        tokens.append(step(model, torch.tensor([tokens[-1:]], device=model.device), cache))
    return tokens


def prefill(options: argparse.Namespace) -> Handover:
    """Its worker process lives on after this returns, and the pool with it."""
    engine = Engine(options.model, options.device, options.prefill)
    tokens = engine.prompt.shape[1]
    cache = transformers.DynamicCache()
    first_token = step(engine.model, engine.prompt, cache)
    blocks = engine.allocate(tokens)
    engine.store(cache, blocks, tokens)
    engine.finish_gpu_work()
    offer = engine.client.offer(engine.pool, blocks, tokens=tokens, lease_ms=600_000)
    return Handover(offer.source, tokens, first_token)


def decode(options: argparse.Namespace, handover: Handover) -> tuple[list[int], list[int]]:
    """Decodes before the pull as well, to show that the tokens depend on it."""
    engine = Engine(options.model, options.device, options.decode)
    blocks = engine.allocate(handover.prompt_tokens)

    def generate_from_pages() -> list[int]:
        cache = engine.restore(blocks, handover.prompt_tokens)
        return generate(engine.model, cache, handover.first_token, options.new_tokens)

    with engine.client:
        without_kv = generate_from_pages()
        engine.finish_gpu_work()
        pull = engine.client.pull(engine.pool, blocks, handover.source)
        if pull.wait() != "done":
            raise RuntimeError(f"the KV did not arrive: {pull.error}")
        print(f"Pulled {pull.bytes:,} bytes for {handover.prompt_tokens} tokens on the {pull.path} path", flush=True)
        return generate_from_pages(), without_kv


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--prefill", default="http://127.0.0.1:8081", help="the prefill sidecar's URL")
    parser.add_argument("--decode", default="http://127.0.0.1:8082", help="the decode sidecar's URL")
    parser.add_argument(
        "--model",
        default="HuggingFaceTB/SmolLM2-135M-Instruct",
        help=f"a name on the hub, a folder, or '{SEEDED_LLAMA}': Llama-3.1-8B's shape with seeded weights",
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--new-tokens", type=int, default=32)
    options = parser.parse_args()

    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as prefill_process, ProcessPoolExecutor(1, spawn) as decode_process:
        handover = prefill_process.submit(prefill, options).result()
        disaggregated, without_kv = decode_process.submit(decode, options, handover).result()

    model, prompt = load(options.model, options.device)
    cache = transformers.DynamicCache()
    single = generate(model, cache, step(model, prompt, cache), options.new_tokens)

    show: Any = (
        str if options.model == SEEDED_LLAMA else transformers.AutoTokenizer.from_pretrained(options.model).decode
    )
    print(f"One process:    {show(single)!r}")
    print(f"Two processes:  {show(disaggregated)!r}")
    print(f"Without the KV: {show(without_kv)!r}")
    if disaggregated != single or without_kv == single:
        sys.exit("Wrong: the first two should be the same, and the third should differ.")
    print(f"All {len(single)} greedy tokens are the same.")


if __name__ == "__main__":
    main()
