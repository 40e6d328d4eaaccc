"""Flash attention for training: it also returns each query's log-sum-exp, which the backward pass needs.

    lse = log Σ exp(scores) = top + log(total)

The online softmax already has `top` and `total` at the end of its loop. With this one number for each query, the
backward pass can compute any tile of the softmax again.

Query head h reads key head h // group. If `causal` is true, query i sees the keys j ≤ i + keys − queries. A query that
sees no key has an output of zeros, and a log-sum-exp of −inf.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check attention_with_lse`. If you are stuck, add --hint or --debug.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher, tiles


@triton.jit(do_not_specialize=["queries", "keys"])
def attention_with_lse_kernel(
    q_ptr, k_ptr, v_ptr, out_ptr, lse_ptr,
    q_strides, k_strides, v_strides, queries, keys, heads, group, D, Dv, scale,
    CAUSAL: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_DV: tl.constexpr,
):  # fmt: skip
    # TODO: copy the body of your `attention` kernel, and add one store. lse is contiguous, [batch, heads, queries].
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def attention_with_lse(q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool = False) -> tuple[Tensor, Tensor]:
    """q [batch, queries, heads, D], k and v [batch, keys, kv_heads, D or Dv] -> out, and fp32 lse"""
    (batch, queries, heads, D), (_, keys, kv_heads, Dv) = q.shape, v.shape
    out, lse = q.new_empty(batch, queries, heads, Dv), q.new_empty(batch, heads, queries, dtype=torch.float32)
    rows = min(64, 16384 // (block_for(D) * q.itemsize))  # several tiles of at most 16 KB must fit in shared memory
    grid = lambda meta: (triton.cdiv(queries, meta["BLOCK_M"]), heads, batch)
    attention_with_lse_kernel[grid](
        q, k, v, out, lse,
        q.stride(), k.stride(), v.stride(), queries, keys, heads, heads // kv_heads, D, Dv, scale,
        CAUSAL=causal, BLOCK_D=block_for(D), BLOCK_DV=block_for(Dv),
        **tiles(q, BLOCK_M=(queries, rows), BLOCK_N=(keys, rows)),
    )  # fmt: skip
    return out, lse
