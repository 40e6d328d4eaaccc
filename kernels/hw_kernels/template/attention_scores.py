"""Attention's first step: score every query against every key, q · kᵀ · scale.

This is one matmul for each sequence and head. `group` query heads share a key head: head h reads key head h // group.
If `causal` is true, query i sees the keys j ≤ i + keys − queries, and all other keys get the score −inf.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check attention_scores`. If you are stuck, add --hint or --debug.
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
    # TODO: program (i, j, sequence × heads + head) owns one tile of one [queries, keys] matrix. There may be more keys
    # than queries. The extra keys belong to earlier tokens, so every query sees them.
    raise NotImplementedError("TODO: put your code in place of this line")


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
