"""Attention's first step: score every query against every key, q · kᵀ · scale.

This is one matmul for each sequence and head. `group` query heads share a key head: head h reads key head h // group.
If `causal` is true, query i sees the keys j ≤ i + keys − queries, and all other keys get the score −inf.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def attention_scores_kernel(
    q_ptr, k_ptr, out_ptr,
    q_strides, k_strides, queries, keys, heads, group, D, scale,
    CAUSAL: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_D: tl.constexpr,
):  # fmt: skip
    # SOLUTION: program (i, j, sequence × heads + head) owns one tile of one [queries, keys] matrix. There may be more
    # keys than queries. The extra keys belong to earlier tokens, so every query sees them.
    matrix = tl.program_id(2).to(tl.int64)
    sequence, head = matrix // heads, matrix % heads
    q_ptr += sequence * q_strides[0] + head * q_strides[2]
    k_ptr += sequence * k_strides[0] + head // group * k_strides[2]

    m = tl.program_id(0).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    n = tl.program_id(1).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    acc = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
    for start in range(0, D, BLOCK_D):
        d = start + tl.arange(0, BLOCK_D)
        q = tl.load(q_ptr + m * q_strides[1] + d[None, :], mask=(m < queries) & (d[None, :] < D), other=0.0)
        k = tl.load(k_ptr + n * k_strides[1] + d[:, None], mask=(n < keys) & (d[:, None] < D), other=0.0)
        acc = tl.dot(q, k, acc)

    scores = acc * scale
    if CAUSAL:
        scores = tl.where(n <= m + keys - queries, scores, float("-inf"))
    tl.store(out_ptr + (matrix * queries + m) * keys + n, scores, mask=(m < queries) & (n < keys))
    # END SOLUTION


@launcher
def attention_scores(q: Tensor, k: Tensor, scale: float, causal: bool = False) -> Tensor:
    """q [batch, queries, heads, D], k [batch, keys, kv_heads, D] -> fp32 [batch, heads, queries, keys]"""
    (batch, queries, heads, D), (_, keys, kv_heads, _) = q.shape, k.shape
    out = q.new_empty(batch, heads, queries, keys, dtype=torch.float32)
    grid = lambda meta: (triton.cdiv(queries, meta["BLOCK_M"]), triton.cdiv(keys, meta["BLOCK_N"]), batch * heads)
    attention_scores_kernel[grid](
        q, k, out,
        q.stride(), k.stride(), queries, keys, heads, heads // kv_heads, D, scale,
        CAUSAL=causal, **tiles(q, BLOCK_M=(queries, 64), BLOCK_N=(keys, 64), BLOCK_D=(D, 32)),
    )  # fmt: skip
    return out
