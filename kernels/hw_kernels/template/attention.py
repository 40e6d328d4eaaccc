"""Flash attention: scores, softmax and weighted sum in one kernel, with no [queries, keys] matrix in memory.

A program keeps a block of queries and streams the keys past them. Softmax wants each row's maximum before it
starts, so the kernel uses the maximum so far, `top`. When a later tile raises it, all that has been summed is too
large by exp(new top − old top), and is shrunk to match. Memory traffic falls from queries × keys to queries + keys.

Head h reads key head h // group. If causal, query i sees keys j ≤ i + keys − queries; one that sees none gives zeros.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check attention`; --hint and --debug help.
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
    # TODO: program (i, head, sequence) owns BLOCK_M queries. Carry three things along the keys: each row's maximum, its
    # sum of weights, and its weighted sum of values. Divide only at the end.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def attention(q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool = False) -> Tensor:
    """q [batch, queries, heads, D], k and v [batch, keys, kv_heads, D or Dv] -> [batch, queries, heads, Dv]"""
    (batch, queries, heads, D), (_, keys, kv_heads, Dv) = q.shape, v.shape
    out = q.new_empty(batch, queries, heads, Dv)
    rows = min(64, 16384 // (block_for(D) * q.itemsize))  # several tiles of at most 16 KB must share the memory
    grid = lambda meta: (triton.cdiv(queries, meta["BLOCK_M"]), heads, batch)
    attention_kernel[grid](
        q, k, v, out,
        q.stride(), k.stride(), v.stride(), queries, keys, heads, heads // kv_heads, D, Dv, scale,
        CAUSAL=causal, BLOCK_D=block_for(D), BLOCK_DV=block_for(Dv),
        **tiles(q, BLOCK_M=(queries, rows), BLOCK_N=(keys, rows)),
    )  # fmt: skip
    return out
