"""Cast to fp8, with one scale for each channel of 128 tokens.

A product that sums over tokens, as a weight's gradient does, needs its scales this way round. A block is then a column,
and its elements lie a whole row apart. So a program takes many columns side by side: its loads still run along the
rows, and only the maximum runs down them.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check cast_per_channel`; --hint and --debug help.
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
    """The largest magnitude in a block, in fp32 -> the scale to store, and the factor that its elements get."""
    # TODO: the same as in `cast_per_token`.
    raise NotImplementedError("TODO: put your code in place of this line")


@triton.jit
def cast_per_channel_kernel(
    x_ptr, values_ptr, scales_ptr, x_stride, T, H,
    ROUND_SCALE: tl.constexpr, BLOCK_H: tl.constexpr,
):  # fmt: skip
    # TODO: program (j, i) owns BLOCK_H channels of the i-th ROWS tokens, and writes their scales to row i.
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
