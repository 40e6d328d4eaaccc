"""Attention's last step: average the values by the weights, p · v.

This is one matmul for each sequence and head, summed over the keys. Head h reads value head h // group. The output
puts the heads side by side, ready for the next linear layer.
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
    # SOLUTION: program (i, j, sequence × heads + head) owns BLOCK_M queries and BLOCK_D channels, and loops over the
    # keys. p is fp32, but both operands of `tl.dot` must have the same type.
    matrix = tl.program_id(2).to(tl.int64)
    sequence, head = matrix // heads, matrix % heads
    p_ptr += sequence * p_strides[0] + head * p_strides[1]
    v_ptr += sequence * v_strides[0] + head // group * v_strides[2]

    m = tl.program_id(0).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    d = tl.program_id(1) * BLOCK_D + tl.arange(0, BLOCK_D)[None, :]
    acc = tl.zeros([BLOCK_M, BLOCK_D], tl.float32)
    for start in range(0, keys, BLOCK_N):
        n = start + tl.arange(0, BLOCK_N).to(tl.int64)
        p = tl.load(p_ptr + m * p_strides[2] + n[None, :], mask=(m < queries) & (n[None, :] < keys), other=0.0)
        v = tl.load(v_ptr + n[:, None] * v_strides[1] + d, mask=(n[:, None] < keys) & (d < Dv), other=0.0)
        acc = tl.dot(p.to(v.dtype), v, acc)
    tl.store(out_ptr + ((sequence * queries + m) * heads + head) * Dv + d, acc, mask=(m < queries) & (d < Dv))
    # END SOLUTION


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
