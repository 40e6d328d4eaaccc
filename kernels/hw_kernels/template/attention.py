"""Flash attention: scores, softmax and weighted sum in one kernel, with no [queries, keys] matrix in memory.

A program keeps a block of queries and loops over the keys. Softmax needs each row's maximum, which is not known yet, so
the kernel uses the maximum so far, `top`. When a later tile raises `top`, the sums so far are too large by a factor of
exp(new top − old top), and the kernel rescales them. Memory traffic falls from queries × keys to queries + keys.

Query head h reads key head h // group. If `causal` is true, query i sees the keys j ≤ i + keys − queries. The output of
a query that sees no key is all zeros.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check attention`. If you are stuck, add --hint or --debug.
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
    # TODO: program (i, head, sequence) owns BLOCK_M queries. As you loop over the keys, keep three things for each row:
    # the maximum, the sum of the weights, and the weighted sum of the values. Divide only at the end.
    raise NotImplementedError("TODO: put your code in place of this line")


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
