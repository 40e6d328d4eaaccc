"""Cast to fp8, with one scale for each block of rows × columns. This is how weights are stored.

A program owns one block, and keeps the block in registers from the load to the store, so finding the maximum needs no
second read. A block of 128 × 128 elements needs eight warps: with four warps, each thread would hold 128 elements.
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
def cast_per_block_kernel(
    x_ptr, values_ptr, scales_ptr, x_stride, T, H,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, ROUND_SCALE: tl.constexpr, BLOCK_T: tl.constexpr, BLOCK_H: tl.constexpr,
):  # fmt: skip
    # SOLUTION: program i × ⌈H / COLUMNS⌉ + j owns block (i, j), so the program id is also the offset of the block's
    # scale. The tile may be larger than ROWS × COLUMNS, and a block at an edge may be smaller.
    block, across = tl.program_id(0), tl.cdiv(H, COLUMNS)
    row, column = tl.arange(0, BLOCK_T)[:, None], tl.arange(0, BLOCK_H)[None, :]
    t = (block // across).to(tl.int64) * ROWS + row
    h = block % across * COLUMNS + column
    inside = (t < T) & (row < ROWS) & (h < H) & (column < COLUMNS)
    x = tl.load(x_ptr + t * x_stride + h, mask=inside, other=0.0).to(tl.float32)
    scale, stretch = scale_and_stretch(tl.max(tl.abs(x)), ROUND_SCALE)
    tl.store(values_ptr + t * H + h, to_fp8(x * stretch), mask=inside)
    tl.store(scales_ptr + block, scale)
    # END SOLUTION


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
