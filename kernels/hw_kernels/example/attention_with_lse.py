"""Flash attention for training: it also returns each query's log-sum-exp, which the backward pass needs.

    lse = log Σ exp(scores) = top + log(total)

The online softmax already has `top` and `total` at the end of its loop. With this one number for each query, the
backward pass can compute any tile of the softmax again.

Query head h reads key head h // group. If `causal` is true, query i sees the keys j ≤ i + keys − queries. A query that
sees no key has an output of zeros, and a log-sum-exp of −inf.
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
    # SOLUTION: copy the body of your `attention` kernel, and add one store. lse is contiguous, [batch, heads, queries].
    head, sequence = tl.program_id(1).to(tl.int64), tl.program_id(2).to(tl.int64)
    q_ptr += sequence * q_strides[0] + head * q_strides[2]
    k_ptr += sequence * k_strides[0] + head // group * k_strides[2]
    v_ptr += sequence * v_strides[0] + head // group * v_strides[2]

    m = tl.program_id(0).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    d, dv = tl.arange(0, BLOCK_D)[None, :], tl.arange(0, BLOCK_DV)[None, :]
    q = tl.load(q_ptr + m * q_strides[1] + d, mask=(m < queries) & (d < D), other=0.0)

    end = keys
    if CAUSAL:
        end = tl.minimum(keys, (tl.program_id(0) + 1) * BLOCK_M + keys - queries)  # later tiles are fully masked

    top = tl.full([BLOCK_M], -1e30, tl.float32)  # not −inf: a masked tile would give −inf − (−inf) = NaN
    total = tl.zeros([BLOCK_M], tl.float32)
    acc = tl.zeros([BLOCK_M, BLOCK_DV], tl.float32)
    for start in range(0, end, BLOCK_N):
        n = start + tl.arange(0, BLOCK_N).to(tl.int64)
        k = tl.load(k_ptr + n[:, None] * k_strides[1] + d, mask=(n[:, None] < keys) & (d < D), other=0.0)
        v = tl.load(v_ptr + n[:, None] * v_strides[1] + dv, mask=(n[:, None] < keys) & (dv < Dv), other=0.0)
        seen = n[None, :] < keys
        if CAUSAL:
            seen = seen & (n[None, :] <= m + keys - queries)
        scores = tl.where(seen, tl.dot(q, tl.trans(k)) * scale, float("-inf"))

        new_top = tl.maximum(top, tl.max(scores, axis=1))
        shrink = tl.exp(top - new_top)
        p = tl.exp(scores - new_top[:, None])
        total = total * shrink + tl.sum(p, axis=1)
        acc = tl.dot(p.to(v.dtype), v, acc * shrink[:, None])
        top = new_top

    out = acc / tl.where(total == 0, 1.0, total)[:, None]
    tl.store(out_ptr + ((sequence * queries + m) * heads + head) * Dv + dv, out, mask=(m < queries) & (dv < Dv))
    lse = top + tl.log(total)
    tl.store(lse_ptr + (sequence * heads + head) * queries + m, lse[:, None], mask=m < queries)
    # END SOLUTION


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
