"""Attention's last step: average the values by the weights, p · v.

This is one matmul for each sequence and head, summed over the keys. Head h reads value head h // group. The output
puts the heads side by side, ready for the next linear layer.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check weighted_sum`. If you are stuck, add --hint or --debug.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def weighted_sum_kernel(
    p_ptr, v_ptr, out_ptr,
    p_strides, v_strides, queries, keys, heads, group, Dv,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_D: tl.constexpr,
):  # fmt: skip
    # TODO: program (i, j, sequence × heads + head) owns BLOCK_M queries and BLOCK_D channels, and loops over the keys.
    # p is fp32, but both operands of `tl.dot` must have the same type.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def weighted_sum(p: Tensor, v: Tensor) -> Tensor:
    """p fp32 [batch, heads, queries, keys], v [batch, keys, kv_heads, Dv] -> [batch, queries, heads, Dv]"""
    (batch, heads, queries, keys), (_, _, kv_heads, Dv) = p.shape, v.shape
    out = v.new_empty(batch, queries, heads, Dv)
    grid = lambda meta: (triton.cdiv(queries, meta["BLOCK_M"]), triton.cdiv(Dv, meta["BLOCK_D"]), batch * heads)
    weighted_sum_kernel[grid](
        p, v, out,
        p.stride(), v.stride(), queries, keys, heads, heads // kv_heads, Dv,
        **tiles(p, BLOCK_M=(queries, 64), BLOCK_N=(keys, 32), BLOCK_D=(Dv, 64)),
    )  # fmt: skip
    return out
