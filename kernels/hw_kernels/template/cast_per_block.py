"""Cast to fp8, with one scale for each block of rows × columns. This is how weights are stored.

A program owns one block, and keeps the block in registers from the load to the store, so finding the maximum needs no
second read. A block of 128 × 128 elements needs eight warps: with four warps, each thread would hold 128 elements.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check cast_per_block`. If you are stuck, add --hint or --debug.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher
from hw_kernels.rounding import to_fp8


@triton.jit
def scale_and_stretch(top, ROUND_SCALE: tl.constexpr):
    """From a block's largest magnitude (fp32), return the scale to store and the factor to multiply elements by."""
    # TODO: this is the same function as in `cast_per_token`.
    raise NotImplementedError("TODO: put your code in place of this line")


@triton.jit
def cast_per_block_kernel(
    x_ptr, values_ptr, scales_ptr, x_stride, T, H,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, ROUND_SCALE: tl.constexpr, BLOCK_T: tl.constexpr, BLOCK_H: tl.constexpr,
):  # fmt: skip
    # TODO: program i × ⌈H / COLUMNS⌉ + j owns block (i, j), so the program id is also the offset of the block's scale.
    # The tile may be larger than ROWS × COLUMNS, and a block at an edge may be smaller.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def cast_per_block(x: Tensor, rows: int = 128, columns: int = 128, round_scale: bool = False) -> tuple[Tensor, Tensor]:
    """x [T, H] -> fp8 values [T, H], fp32 scales [⌈T / rows⌉, ⌈H / columns⌉]"""
    T, H = x.shape
    values = x.new_empty(T, H, dtype=torch.float8_e4m3fn)
    scales = x.new_empty(triton.cdiv(T, rows), triton.cdiv(H, columns), dtype=torch.float32)
    cast_per_block_kernel[(scales.numel(),)](
        x, values, scales, x.stride(0), T, H, rows, columns, round_scale,
        BLOCK_T=block_for(rows), BLOCK_H=block_for(columns), num_warps=8 if rows * columns > 8192 else 4,
    )  # fmt: skip
    return values, scales
