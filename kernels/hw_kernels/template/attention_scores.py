"""Attention's first step: score every query against every key, q · kᵀ · scale.

It is a matmul for each sequence and head. `group` query heads share a key head: head h reads key head h // group.
If causal, query i sees keys j ≤ i + keys − queries, and the rest score −inf.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check attention_scores`; --hint and --debug help.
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
    # than queries: the extra ones came first, and every query sees them.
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
