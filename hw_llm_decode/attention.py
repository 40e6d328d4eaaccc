"""Grouped-query attention. Like every attention layer, it takes x [tokens, width] and returns x plus its result.

A chunk's tokens attend to their sequence's cached tokens, and to one another. A decode step reads the cache in place.
"""

from collections.abc import Iterable
from typing import NamedTuple, cast

import torch
from torch import Tensor

from hw_kernels.plan import Ops
from hw_llm_decode.batch import Batch
from hw_llm_decode.config import DecoderConfig, Grouped
from hw_llm_decode.products import Products
from hw_llm_decode.variant import Variant
from hw_llm_decode.weights import Weights

MOST_QUERIES = 2048  # in one call of `attention`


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
        return "rope", "cache_append", "attention", "paged_attention"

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
        q, k, v = qkv.unflatten(1, (-1, shape.head_width)).split([shape.heads, shape.kv_heads, shape.kv_heads], dim=1)
        mixed = self.attend(q, k, v, shared, pages)
        return self.products.linear(mixed.flatten(1), self.output, x, batch, self.config.residual_scale)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, shared: Shared, pages: Tensor) -> Tensor:
        """q [tokens, heads, D], k and v [tokens, kv_heads, D] -> [tokens, heads, D]"""
        ops, scale, batch = self.ops, self.shape.scale, shared.batch
        keys, values = pages.unflatten(2, (2, self.shape.kv_heads, -1)).unbind(2)
        if batch.is_step:
            q, k, v, cos, sin, positions = (x[:, None] for x in (q, k, v, shared.cos, shared.sin, batch.positions))
            return ops.paged_attention(q, k, v, cos, sin, keys, values, batch.block_table, positions, scale)[:, 0]
        q, k = shared.rotated(ops, q), shared.rotated(ops, k)
        shared.store(ops, keys.flatten(2), k.flatten(1))
        shared.store(ops, values.flatten(2), v.flatten(1))
        chunks = (
            (each.part_of(q), batch.history(each, keys, k), batch.history(each, values, v)) for each in batch.chunks
        )
        return causal_attention(ops, chunks, scale)


def causal_attention(ops: Ops, chunks: Iterable[tuple[Tensor, Tensor, Tensor]], scale: float) -> Tensor:
    """Each chunk is q [sequences, new, heads, D], with k and v for its cached tokens too -> [all tokens, heads, Dv]

    A long chunk's queries are processed in parts. Then the memory for the scores grows only in proportion to the
    length, even when attention is not fused.
    """
    outputs = []
    for q, k, v in chunks:
        cached, parts = k.shape[1] - q.shape[1], []
        for start in range(0, q.shape[1], MOST_QUERIES):
            end = start + MOST_QUERIES
            parts.append(ops.attention(q[:, start:end], k[:, : cached + end], v[:, : cached + end], scale, True))
        outputs.append(joined(parts, dim=1).flatten(0, 1))
    return joined(outputs, dim=0)


def joined(tensors: list[Tensor], dim: int) -> Tensor:
    """`torch.cat` would copy even a single tensor."""
    return tensors[0] if len(tensors) == 1 else torch.cat(tensors, dim)
