"""Grouped-query attention. Like every kind, it takes x [batch, tokens, width] and returns x plus what it adds.

A prompt's tokens attend among themselves. A decode step's one token attends to the cache.
"""

from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

from hw_kernels.plan import Ops
from hw_llm_decode.config import DecoderConfig, Grouped
from hw_llm_decode.projection import Projection, is_prompt
from hw_llm_decode.variant import Variant
from hw_llm_decode.weights import Weights

QUERY_CHUNK = 2048


class Place(NamedTuple):
    """Where the tokens stand."""

    positions: Tensor  # [batch, tokens]
    cos: Tensor  # RoPE's, [batch, tokens, pairs]
    sin: Tensor
    chosen_keys: Tensor | None  # for a sparse prompt, [batch × tokens, keys]


class GroupedAttention:
    """Several query heads share each key and value head, which is what the cache holds."""

    @staticmethod
    def uses(variant: Variant) -> tuple[str, ...]:
        return "rope", "cache_append", "attention", "rope_cached_attention"

    def __init__(self, config: DecoderConfig, weights: Weights, layer: int, ops: Ops) -> None:
        shape = cast(Grouped, config.attention)
        self.config, self.shape, self.layer, self.ops = config, shape, layer, ops
        q, kv = shape.heads * shape.head_width, shape.kv_heads * shape.head_width
        self.cache_width = 2 * kv
        self.gain = weights.tensor("input_layernorm.weight", config.width)
        own = weights.under("self_attn")
        self.qkv = Projection(own, {"q_proj.weight": q, "k_proj.weight": kv, "v_proj.weight": kv}, config.width, ops)
        self.output = Projection(own, {"o_proj.weight": config.width}, q, ops)

    def __call__(self, x: Tensor, place: Place, cache: Any) -> Tensor:
        shape = self.shape
        qkv = self.qkv.after_norm(x, self.gain, self.config.eps).unflatten(2, (-1, shape.head_width))
        q, k, v = qkv.split([shape.heads, shape.kv_heads, shape.kv_heads], dim=2)
        return self.output.added_to(x, self.attend(q, k, v, place, cache).flatten(2), self.config.residual_scale)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, place: Place, cache: Any) -> Tensor:
        ops, shape, (positions, cos, sin, _) = self.ops, self.shape, place
        keys, values = cache.keys_and_values(self.layer, shape.kv_heads)
        if not is_prompt(q):
            return ops.rope_cached_attention(q, k, v, cos, sin, keys, values, positions, shape.scale)
        q, k = ops.rope(q, cos, sin), ops.rope(k, cos, sin)
        ops.cache_append(keys.flatten(2), k.flatten(2), positions)
        ops.cache_append(values.flatten(2), v.flatten(2), positions)
        return causal_attention(ops, q, k, v, shape.scale)


def causal_attention(ops: Ops, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
    """A long prompt's queries go in chunks, so that even unfused scores take memory in proportion to its length."""
    chunks = [
        ops.attention(q[:, end - QUERY_CHUNK : end], k[:, :end], v[:, :end], scale, True)
        for end in range(QUERY_CHUNK, q.shape[1] + QUERY_CHUNK, QUERY_CHUNK)
    ]
    return chunks[0] if len(chunks) == 1 else torch.cat(chunks, dim=1)
