"""Grouped-query attention. Like every attention layer, it takes x [tokens, width] and returns x plus its result.

A chunk's tokens attend to their sequence's cached tokens, and to one another. A decode step reads the cache in place.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor

from hw_kernels.plan import Ops
from hw_llm_decode.batch import Batch
from hw_llm_decode.config import DecoderConfig, Grouped
from hw_llm_decode.products import Products
from hw_llm_decode.variant import Variant
from hw_llm_decode.weights import Weights
from scratch_reference.fusions import MOST_QUERIES


class Shared(NamedTuple):
    """The values that all the layers of one pass share. They are computed once per pass."""

    batch: Batch
    cos: Tensor  # for RoPE, [tokens, pairs]
    sin: Tensor
    chosen_rows: Tensor | None  # for a sparse prompt: the cache's rows that each token attends to, [tokens, keys]

    def rotated(self, ops: Ops, x: Tensor, interleaved: bool = False) -> Tensor:
        """x [tokens, heads, D]. `rope` treats the packed tokens as one sequence."""
        return ops.rope(x[None], self.cos[None], self.sin[None], interleaved)[0]

    def store(self, ops: Ops, pages: Tensor, rows: Tensor) -> None:
        """Put rows [tokens, width] into pages [pages, page_size, width], which `cache_append` sees as one long page."""
        ops.cache_append(pages.flatten(0, 1)[None], rows[None], self.batch.rows[None])


class GroupedAttention:
    """Several query heads share each key and value head. A row of the cache is [all keys | all values]."""

    @staticmethod
    def uses(variant: Variant) -> tuple[str, ...]:
        return "rope_append", "attention", "packed_attention", "paged_attention"

    def __init__(self, config: DecoderConfig, weights: Weights, ops: Ops) -> None:
        shape, names = cast(Grouped, config.attention), config.names
        self.config, self.shape, self.ops, self.products = config, shape, ops, Products(ops)
        q, kv = shape.heads * shape.head_width, shape.kv_heads * shape.head_width
        self.cache_width = 2 * kv
        self.gain = weights.tensor(names.attention_norm, config.width)
        self.qkv = weights.packed_weight({names.query: q, names.key: kv, names.value: kv}, config.width)
        self.output = weights.weight(names.output, (config.width, q))

    def __call__(self, x: Tensor, shared: Shared, pages: Tensor) -> Tensor:
        """`pages` is this layer's part of the cache, [pages, page_size, cache_width]."""
        shape, batch = self.shape, shared.batch
        qkv = self.products.norm_linear(x, self.gain, self.config.eps, self.qkv, batch)
        qk, v = qkv.unflatten(1, (-1, shape.head_width)).split([shape.heads + shape.kv_heads, shape.kv_heads], dim=1)
        mixed = self.attend(qk, v, shared, pages)
        return self.products.linear(mixed.flatten(1), self.output, x, batch, self.config.residual_scale)

    def apart(self, qk: Tensor) -> tuple[Tensor, Tensor]:
        """The queries and the keys lie side by side, so that one launch can rotate both."""
        return qk[:, : self.shape.heads], qk[:, self.shape.heads :]

    def attend(self, qk: Tensor, v: Tensor, shared: Shared, pages: Tensor) -> Tensor:
        """qk [tokens, heads + kv_heads, D], v [tokens, kv_heads, D] -> [tokens, heads, D]"""
        ops, scale, batch = self.ops, self.shape.scale, shared.batch
        keys, values = pages.unflatten(2, (2, self.shape.kv_heads, -1)).unbind(2)
        if batch.is_step:
            inputs = *self.apart(qk), v, shared.cos, shared.sin, batch.positions
            q, k, v, cos, sin, positions = (x[:, None] for x in inputs)
            return ops.paged_attention(q, k, v, cos, sin, keys, values, batch.block_table, positions, scale)[:, 0]
        caches = keys.flatten(0, 1), values.flatten(0, 1)
        q, k = self.apart(ops.rope_append(qk, v, shared.cos, shared.sin, *caches, batch.rows))
        return causal_attention(ops, batch, (q, k, v), (keys, values), scale)


class UncachedAttention(GroupedAttention):
    """For training. Every batch is whole prompts, and nothing is decoded afterwards, so no cache is filled."""

    @staticmethod
    def uses(variant: Variant) -> tuple[str, ...]:
        return "rope", "attention"

    def attend(self, qk: Tensor, v: Tensor, shared: Shared, pages: Tensor) -> Tensor:
        qk, v, cos, sin = (x.unflatten(0, (-1, shared.batch.longest)) for x in (qk, v, shared.cos, shared.sin))
        q, k = self.ops.rope(qk, cos, sin).split([self.shape.heads, self.shape.kv_heads], dim=2)
        return self.ops.attention(q, k, v, self.shape.scale, True).flatten(0, 1)


def causal_attention(ops: Ops, batch: Batch, new: Sequence[Tensor], cached: Sequence[Tensor], scale: float) -> Tensor:
    """`new` is q, k and v [tokens, heads, ...]. `cached` is the pages of keys and of values, which hold k and v too."""
    if packing := batch.packing:
        return ops.packed_attention(new[0], *cached, batch.block_table, packing.starts, packing.lengths, scale)
    q, k, v = (x.unflatten(0, (-1, batch.longest)) for x in new)
    return within_prompts(ops, q, k, v, scale)


def within_prompts(ops: Ops, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
    """q, k and v [prompts, length, heads, ...] -> [tokens, heads, Dv]

    Unfused attention stores all its scores. It gets a long prompt's queries in parts, so that its memory grows only in
    proportion to the length.
    """
    if q.shape[1] <= MOST_QUERIES or not ops.is_unfused("attention"):
        return ops.attention(q, k, v, scale, True).flatten(0, 1)
    ends = range(MOST_QUERIES, q.shape[1] + MOST_QUERIES, MOST_QUERIES)
    parts = [ops.attention(q[:, end - MOST_QUERIES : end], k[:, :end], v[:, :end], scale, True) for end in ends]
    return torch.cat(parts, dim=1).flatten(0, 1)
