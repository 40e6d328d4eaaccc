"""Attention in MLX: scores, softmax and weighted sum, as three steps on whole arrays.

This is not flash attention: the [queries, keys] scores of every head are written to memory, and read back. Array code
cannot keep a tile on the chip, which is why MLX provides a kernel, `mx.fast.scaled_dot_product_attention`.

Query head h reads key head h // group. If `causal` is true, query i sees the keys j ≤ i + keys − queries. The output of
a query that sees no key is all zeros.

Check your work with `hw check attention --kernels FOLDER`.
"""

import mlx.core as mx
from torch import Tensor

from hw_kernels.mlx.runtime import to_mlx, to_torch


def attention_graph(q: mx.array, k: mx.array, v: mx.array, scale: float, causal: bool) -> mx.array:
    # TODO: `@` multiplies the last two axes and broadcasts the rest, so give each group of heads an axis of its own, of
    # length 1 in k and v. Work in fp32, without `mx.softmax` or `mx.fast`.
    raise NotImplementedError("TODO: put your code in place of this line")


def attention(q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool = False) -> Tensor:
    """q [batch, queries, heads, D], k and v [batch, keys, kv_heads, D or Dv] -> [batch, queries, heads, Dv]"""
    return to_torch(attention_graph(to_mlx(q), to_mlx(k), to_mlx(v), scale, causal), q.dtype)
