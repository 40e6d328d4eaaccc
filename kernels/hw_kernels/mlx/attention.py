"""Attention in MLX: scores, softmax and weighted sum, as three steps on whole arrays.

This is not flash attention: the [queries, keys] scores of every head are written to memory, and read back. Array code
cannot keep a tile on the chip, which is why MLX provides a kernel, `mx.fast.scaled_dot_product_attention`.

Query head h reads key head h // group. If `causal` is true, query i sees the keys j ≤ i + keys − queries. The output of
a query that sees no key is all zeros.
"""

import mlx.core as mx
from torch import Tensor

from hw_kernels.mlx.runtime import to_mlx, to_torch


def attention_graph(q: mx.array, k: mx.array, v: mx.array, scale: float, causal: bool) -> mx.array:
    # SOLUTION: `@` multiplies the last two axes and broadcasts the rest, so give each group of heads an axis of its
    # own, of length 1 in k and v. Work in fp32, without `mx.softmax` or `mx.fast`.
    (batch, queries, heads, _), (_, keys, kv_heads, Dv) = q.shape, v.shape

    def grouped(x: mx.array) -> mx.array:
        """[batch, tokens, heads, width] -> [batch, kv_heads, group, tokens, width]"""
        return mx.unflatten(x.astype(mx.float32).swapaxes(1, 2), 1, (kv_heads, -1))

    scores = grouped(q) @ grouped(k).swapaxes(-1, -2) * scale
    if causal:
        seen = mx.arange(keys)[None, :] <= mx.arange(queries)[:, None] + keys - queries
        scores = mx.where(seen, scores, -mx.inf)

    top = mx.max(scores, axis=-1, keepdims=True)
    p = mx.exp(scores - mx.where(top == -mx.inf, 0, top))  # −inf minus −inf would be NaN
    total = mx.sum(p, axis=-1, keepdims=True)
    out = p @ grouped(v) / mx.where(total == 0, 1, total)
    return out.reshape(batch, heads, queries, Dv).swapaxes(1, 2)
    # END SOLUTION


def attention(q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool = False) -> Tensor:
    """q [batch, queries, heads, D], k and v [batch, keys, kv_heads, D or Dv] -> [batch, queries, heads, Dv]"""
    return to_torch(attention_graph(to_mlx(q), to_mlx(k), to_mlx(v), scale, causal), q.dtype)
