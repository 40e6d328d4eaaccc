"""Cast to fp8, with one scale for each channel of 128 tokens.

A matmul that sums over tokens, such as the gradient of a weight, needs its scales in this direction. A block is then a
column, and its elements are a whole row apart in memory. So a program takes many neighbouring columns. Its loads still
run along the rows, and only the maximum is taken down the columns.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles
from hw_kernels.rounding import to_fp8

ROWS = tl.constexpr(128)


@triton.jit
def scale_and_stretch(top, ROUND_SCALE: tl.constexpr):
    """From a block's largest magnitude (fp32), return the scale to store and the factor to multiply elements by."""
    # SOLUTION: this is the same function as in `cast_per_token`.
    top = tl.maximum(top, 1e-4)
    scale = tl.div_rn(top, 448.0)
    if ROUND_SCALE:
        bits = scale.to(tl.int32, bitcast=True) + 0x007FFFFF  # a nonzero mantissa carries into the exponent
        scale = (bits & 0x7F800000).to(tl.float32, bitcast=True)
        stretch = tl.div_rn(1.0, scale)
    else:
        stretch = tl.div_rn(448.0, top)
    return scale, stretch
    # END SOLUTION


@triton.jit
def cast_per_channel_kernel(
    x_ptr, values_ptr, scales_ptr, x_stride, T, H,
    ROUND_SCALE: tl.constexpr, BLOCK_H: tl.constexpr,
):  # fmt: skip
    # SOLUTION: program (j, i) owns BLOCK_H channels of the i-th group of ROWS tokens. Their scales go in row i.
    i = tl.program_id(1).to(tl.int64)
    t = i * ROWS + tl.arange(0, ROWS)[:, None]
    # A thread divides for each channel that it holds. Without this hint it would hold 16, to store 16 bytes at once.
    h = tl.max_contiguous(tl.program_id(0) * BLOCK_H + tl.arange(0, BLOCK_H), 8)[None, :]
    inside = (t < T) & (h < H)
    x = tl.load(x_ptr + t * x_stride + h, mask=inside, other=0.0).to(tl.float32)
    scale, stretch = scale_and_stretch(tl.max(tl.abs(x), axis=0, keep_dims=True), ROUND_SCALE)
    tl.store(values_ptr + t * H + h, to_fp8(x * stretch), mask=inside)
    tl.store(scales_ptr + i * H + h, scale, mask=h < H)
    # END SOLUTION


@launcher
def cast_per_channel(x: Tensor, round_scale: bool = False) -> tuple[Tensor, Tensor]:
    """x [T, H] -> fp8 values [T, H], fp32 scales [⌈T / 128⌉, H]"""
    T, H = x.shape
    values = x.new_empty(T, H, dtype=torch.float8_e4m3fn)
    scales = x.new_empty(triton.cdiv(T, ROWS.value), H, dtype=torch.float32)
    grid = lambda meta: (triton.cdiv(H, meta["BLOCK_H"]), len(scales))
    cast_per_channel_kernel[grid](x, values, scales, x.stride(0), T, H, round_scale, **tiles(x, BLOCK_H=(H, 64)))
    return values, scales
