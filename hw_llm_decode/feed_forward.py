"""The decoder's two kinds of feed-forward layer: dense, and a mixture of experts.

The mathematics is in `scratch_reference/layers.py`. This file loads the weights into the layout that those ops need.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from hw_kernels.plan import Ops
from hw_llm_decode.batch import Batch
from hw_llm_decode.config import DecoderConfig, Experts
from hw_llm_decode.products import Products
from hw_llm_decode.weights import Weights


class Dense:
    def __init__(self, config: DecoderConfig, weights: Weights, ops: Ops) -> None:
        self.eps, self.products, names = config.eps, Products(ops), config.names
        gate, up, down = (names.dense.format(part=part) for part in (names.gate, names.up, names.down))
        self.gain = weights.tensor(names.mlp_norm, config.width)
        self.gate_up = weights.packed_weight({gate: config.hidden, up: config.hidden}, config.width)
        self.down = weights.weight(down, (config.width, config.hidden))

    def __call__(self, x: Tensor, batch: Batch) -> Tensor:
        return self.products.mlp(x, self.gain, self.eps, self.gate_up, self.down, batch)


class Mixture:
    """A mixture of experts.

    DeepSeek's shared MLP is as wide as n experts. We cut it into n experts and stack them after the routed experts, so
    the shared MLP needs no launch of its own.
    """

    def __init__(self, config: DecoderConfig, experts: Experts, weights: Weights, ops: Ops) -> None:
        self.eps, self.experts, self.products = config.eps, experts, Products(ops)
        names = self.names = config.names
        self.gain = weights.tensor(names.mlp_norm, config.width)
        matrix, bias = weights.tensor(names.router, experts.routed, config.width), None

        count = experts.routed + experts.routing.shared
        gate_up_shape, down_shape = (count, 2 * experts.hidden, config.width), (count, config.width, experts.hidden)
        if names.stacked_experts:
            self.gate_up, self.down = map(weights.weight, names.stacked_experts, (gate_up_shape, down_shape))
        else:
            self.gate_up = weights.weight("gate_up", gate_up_shape, self.gate_up_pieces)
            self.down = weights.weight("down", down_shape, self.down_pieces)
        if experts.routing.sigmoid:
            bias = weights.tensor(names.router_bias, experts.routed, dtype=torch.float32)
        self.router = matrix, bias, experts.routing

    def __call__(self, x: Tensor, batch: Batch) -> Tensor:
        return self.products.moe(x, self.gain, self.eps, self.router, self.gate_up, self.down, batch)

    def gate_up_pieces(self, stack: Tensor) -> Iterator[tuple[str, Tensor]]:
        for part, half in zip((self.names.gate, self.names.up), stack.chunk(2, dim=1), strict=True):
            yield from self.routed_pieces(part, half)
            if self.experts.routing.shared:
                yield self.names.shared_experts.format(part=part), half[self.experts.routed :]

    def down_pieces(self, stack: Tensor) -> Iterator[tuple[str, Tensor]]:
        yield from self.routed_pieces(self.names.down, stack)
        if self.experts.routing.shared:
            yield self.names.shared_experts.format(part=self.names.down), stack[self.experts.routed :].transpose(0, 1)

    def routed_pieces(self, part: str, stack: Tensor) -> Iterator[tuple[str, Tensor]]:
        return ((self.names.expert.format(number=n, part=part), stack[n]) for n in range(self.experts.routed))
