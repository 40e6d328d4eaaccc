"""Split heads: unpack the queries, keys and values that one matmul made, and put each head's tokens together.

A token's row holds `heads` query heads, then `kv_heads` key heads, then `kv_heads` value heads, each D wide. We call
each of these heads a segment. The input is ordered by token, and may be any view. The outputs are ordered by head. The
kernel computes only addresses, and each element is read once and written once.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check split_heads`. If you are stuck, add --hint or --debug.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher, tiles


@triton.jit
def split_heads_kernel(
    qkv_ptr, q_ptr, k_ptr, v_ptr,
    qkv_strides, tokens, heads, kv_heads, D,
    BLOCK_T: tl.constexpr, BLOCK_D: tl.constexpr,
):  # fmt: skip
    # TODO: program (i, segment, sequence) copies BLOCK_T tokens of one segment. Compute the load offsets from the
    # input's strides, and the store offsets from the output's shape. An `if` on the segment can choose the output.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def split_heads(qkv: Tensor, heads: int, kv_heads: int) -> tuple[Tensor, Tensor, Tensor]:
    """qkv [batch, tokens, segments · D] -> q [batch, heads, tokens, D], k and v [batch, kv_heads, tokens, D]"""
    batch, tokens, segments, D = qkv.unflatten(2, (heads + 2 * kv_heads, -1)).shape
    q, k, v = (qkv.new_empty(batch, count, tokens, D) for count in (heads, kv_heads, kv_heads))
    grid = lambda meta: (triton.cdiv(tokens, meta["BLOCK_T"]), segments, batch)
    block = tiles(qkv, BLOCK_T=(tokens, 32))
    split_heads_kernel[grid](qkv, q, k, v, qkv.stride(), tokens, heads, kv_heads, D, BLOCK_D=block_for(D), **block)
    return q, k, v
