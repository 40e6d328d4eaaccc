"""Cast to fp8, with one scale for each channel of 128 tokens.

A matmul that sums over tokens, such as the gradient of a weight, needs its scales in this direction. A block is then a
column, and its elements are a whole row apart in memory. So a program takes many neighbouring columns. Its loads still
run along the rows, and only the maximum is taken down the columns.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check cast_per_channel`. If you are stuck, add --hint or --debug.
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
    # TODO: this is the same function as in `cast_per_token`.
    raise NotImplementedError("TODO: put your code in place of this line")


@triton.jit
def cast_per_channel_kernel(
    x_ptr, values_ptr, scales_ptr, x_stride, T, H,
    ROUND_SCALE: tl.constexpr, BLOCK_H: tl.constexpr,
):  # fmt: skip
    # TODO: program (j, i) owns BLOCK_H channels of the i-th group of ROWS tokens. Their scales go in row i.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def cast_per_channel(x: Tensor, round_scale: bool = False) -> tuple[Tensor, Tensor]:
    """x [T, H] -> fp8 values [T, H], fp32 scales [⌈T / 128⌉, H]"""
    T, H = x.shape
    values = x.new_empty(T, H, dtype=torch.float8_e4m3fn)
    scales = x.new_empty(triton.cdiv(T, ROWS.value), H, dtype=torch.float32)
    grid = lambda meta: (triton.cdiv(H, meta["BLOCK_H"]), len(scales))
    cast_per_channel_kernel[grid](x, values, scales, x.stride(0), T, H, round_scale, **tiles(x, BLOCK_H=(H, 64)))
    return values, scales
