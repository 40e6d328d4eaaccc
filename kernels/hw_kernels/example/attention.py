"""Flash attention: scores, softmax and weighted sum in one kernel, with no [queries, keys] matrix in memory.

A program keeps a block of queries and loops over the keys. Softmax needs each row's maximum, which is not known yet, so
the kernel uses the maximum so far, `top`. When a later tile raises `top`, the sums so far are too large by a factor of
exp(new top − old top), and the kernel rescales them. Memory traffic falls from queries × keys to queries + keys.

Query head h reads key head h // group. If `causal` is true, query i sees the keys j ≤ i + keys − queries. The output of
a query that sees no key is all zeros.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher, tiles


@triton.jit(do_not_specialize=["queries", "keys"])
def attention_kernel(
    q_ptr, k_ptr, v_ptr, out_ptr,
    q_strides, k_strides, v_strides, queries, keys, heads, group, D, Dv, scale,
    CAUSAL: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_DV: tl.constexpr,
):  # fmt: skip
    # SOLUTION: program (i, head, sequence) owns BLOCK_M queries. As you loop over the keys, keep three things for each
    # row: the maximum, the sum of the weights, and the weighted sum of the values. Divide only at the end.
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
    # END SOLUTION


@launcher
def attention(q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool = False) -> Tensor:
    """q [batch, queries, heads, D], k and v [batch, keys, kv_heads, D or Dv] -> [batch, queries, heads, Dv]"""
    (batch, queries, heads, D), (_, keys, kv_heads, Dv) = q.shape, v.shape
    out = q.new_empty(batch, queries, heads, Dv)
    rows = min(64, 16384 // (block_for(D) * q.itemsize))  # several tiles of at most 16 KB must fit in shared memory
    grid = lambda meta: (triton.cdiv(queries, meta["BLOCK_M"]), heads, batch)
    attention_kernel[grid](
        q, k, v, out,
        q.stride(), k.stride(), v.stride(), queries, keys, heads, heads // kv_heads, D, Dv, scale,
        CAUSAL=causal, BLOCK_D=block_for(D), BLOCK_DV=block_for(Dv),
        **tiles(q, BLOCK_M=(queries, rows), BLOCK_N=(keys, rows)),
    )  # fmt: skip
    return out
