"""Two pools whose blocks and layers cut each other into more kinds of fragment than a node will list."""

import numpy

import kvferry
from support import WAIT_S, get_json

LAYERS, SOURCE_BLOCK_TOKENS, TARGET_BLOCK_TOKENS = 1000, 301, 300


class Shredded:
    def __init__(self, prefill, decode):
        self.prefill, self.decode = prefill, decode
        shape = (LAYERS, SOURCE_BLOCK_TOKENS * TARGET_BLOCK_TOKENS)
        self.source, self.target = (kvferry.shared_array(shape, numpy.uint8) for _ in range(2))
        self.source[:] = numpy.random.default_rng(1).integers(256, size=shape, dtype=numpy.uint8)
        self.pools = (
            self._attach(prefill, "source", self.source, SOURCE_BLOCK_TOKENS),
            self._attach(decode, "target", self.target, TARGET_BLOCK_TOKENS),
        )

    @staticmethod
    def _attach(client, name, memory, block_tokens):
        uneven = numpy.random.default_rng(2).permutation(LAYERS)
        return client.attach(
            name, [memory[layer].reshape(-1, block_tokens, 1) for layer in uneven], order="LBN", model="m"
        )

    def assert_is_packed(self, decode_node):
        offer = self.prefill.offer(self.pools[0], range(TARGET_BLOCK_TOKENS))
        pull = self.decode.pull(self.pools[1], range(SOURCE_BLOCK_TOKENS), offer.source)

        assert (pull.wait(WAIT_S), pull.path) == ("done", "packed"), pull.error
        assert "kinds of fragment" in get_json(f"{decode_node.url}/v1/decode/pulls/{pull.id}")["path_reason"]
        assert numpy.array_equal(self.source, self.target)
