"""The decoder's two kinds of feed-forward layer: dense, and a mixture of experts.

The mathematics is in `scratch_reference/layers.py`; here the weights are brought into its layout.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from hw_kernels.plan import Ops
from hw_llm_decode.config import DecoderConfig, Experts
from hw_llm_decode.projection import is_prompt
from hw_llm_decode.weights import Weights


class Dense:
    @staticmethod
    def uses(weights: Weights) -> tuple[str, ...]:
        return ("fp8_mlp" if weights.fp8 else "mlp",)

    def __init__(self, config: DecoderConfig, weights: Weights, ops: Ops) -> None:
        self.eps, self.ops, self.fp8, own = config.eps, ops, weights.fp8, weights.under("mlp")
        self.gain = weights.tensor("post_attention_layernorm.weight", config.width)
        self.gate_up = own.packed_matrix(
            dict.fromkeys(("gate_proj.weight", "up_proj.weight"), config.hidden), config.width
        )
        self.down = own.matrix("down_proj.weight", (config.width, config.hidden))

    def __call__(self, x: Tensor) -> Tensor:
        layer = self.gain, self.eps, *self.gate_up, *self.down
        if self.fp8:
            return self.ops.fp8_mlp(x.flatten(0, 1), *layer, is_prompt(x)).unflatten(0, x.shape[:2])
        return self.ops.mlp(x, *layer)


class Mixture:
    """DeepSeek's shared MLP is n experts wide. Cut into n, it is stacked after the others and needs no launch."""

    @staticmethod
    def uses(weights: Weights) -> tuple[str, ...]:
        return ("fp8_moe" if weights.fp8 else "moe",)

    def __init__(self, config: DecoderConfig, experts: Experts, weights: Weights, ops: Ops) -> None:
        self.eps, self.experts, self.ops, self.fp8 = config.eps, experts, ops, weights.fp8
        count = experts.routed + experts.routing.shared
        gate_up_shape, down_shape = (count, 2 * experts.hidden, config.width), (count, config.width, experts.hidden)
        self.gain = weights.tensor("post_attention_layernorm.weight", config.width)
        self.bias = None
        if experts.stacked:
            own = weights.under("block_sparse_moe")
            self.router = own.tensor("router.layer.weight", experts.routed, config.width)
            self.gate_up = own.matrix("input_linear.weight", gate_up_shape)
            self.down = own.matrix("output_linear.weight", down_shape)
        else:
            own = weights.under("mlp")
            self.router = own.tensor("gate.weight", experts.routed, config.width)
            self.gate_up = own.matrix("gate_up", gate_up_shape, self.gate_up_pieces)
            self.down = own.matrix("down", down_shape, self.down_pieces)
            if experts.routing.sigmoid:
                self.bias = own.tensor("gate.e_score_correction_bias", experts.routed, dtype=torch.float32)

    def __call__(self, x: Tensor) -> Tensor:
        layer = self.gain, self.eps, self.router, self.bias, self.experts.routing, *self.gate_up, *self.down
        tokens = x.flatten(0, 1)
        y = self.ops.fp8_moe(tokens, *layer, is_prompt(x)) if self.fp8 else self.ops.moe(tokens, *layer)
        return y.unflatten(0, x.shape[:2])

    def gate_up_pieces(self, stack: Tensor) -> Iterator[tuple[str, Tensor]]:
        for name, half in zip(("gate_proj", "up_proj"), stack.chunk(2, dim=1), strict=True):
            yield from self.routed_pieces(name, half)
            if self.experts.routing.shared:
                yield f"shared_experts.{name}.weight", half[self.experts.routed :]

    def down_pieces(self, stack: Tensor) -> Iterator[tuple[str, Tensor]]:
        yield from self.routed_pieces("down_proj", stack)
        if self.experts.routing.shared:
            yield "shared_experts.down_proj.weight", stack[self.experts.routed :].transpose(0, 1)

    def routed_pieces(self, name: str, stack: Tensor) -> Iterator[tuple[str, Tensor]]:
        return ((f"experts.{expert}.{name}.weight", stack[expert]) for expert in range(self.experts.routed))
