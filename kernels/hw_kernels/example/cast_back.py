"""Cast back from fp8: multiply each value by the scale of its block in fp32, then round once.

One kernel handles every layout: a block is 1 × 128 for a per-token cast, and 128 × 1 for a per-channel cast. A scale
has four times as many bytes as a value. So when many elements share a scale, avoid loading the scale once per element.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def cast_back_kernel(
    values_ptr, scales_ptr, out_ptr, values_stride, scales_stride, T, H,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, BLOCK_T: tl.constexpr, BLOCK_H: tl.constexpr,
):  # fmt: skip
    # SOLUTION: program i × ⌈H / BLOCK_H⌉ + j owns tile (i, j). Element (t, h) has scale (t // ROWS, h // COLUMNS). A
    # tile may span many blocks, or lie inside one.
    tile, across = tl.program_id(0), tl.cdiv(H, BLOCK_H)
    top, left = (tile // across).to(tl.int64) * BLOCK_T, tile % across * BLOCK_H
    t = top + tl.arange(0, BLOCK_T)[:, None]
    h = left + tl.arange(0, BLOCK_H)[None, :]

    # If the tile lies inside one block along an axis, the scale of its first element is right for the whole axis.
    some_t = top if ROWS % BLOCK_T == 0 else t
    some_h = left if COLUMNS % BLOCK_H == 0 else h
    scale_ptrs = scales_ptr + some_t // ROWS * scales_stride + some_h // COLUMNS
    scales = tl.load(scale_ptrs, mask=(some_t < T) & (some_h < H), other=0.0)

    inside = (t < T) & (h < H)
    values = tl.load(values_ptr + t * values_stride + h, mask=inside, other=0.0).to(tl.float32)
    tl.store(out_ptr + t * H + h, values * scales, mask=inside)
    # END SOLUTION


@launcher
def cast_back(values: Tensor, scales: Tensor, rows: int, columns: int, dtype: torch.dtype) -> Tensor:
    """fp8 values [T, H], fp32 scales [⌈T / rows⌉, ⌈H / columns⌉] -> [T, H]"""
    T, H = values.shape
    out = values.new_empty(T, H, dtype=dtype)
    grid = lambda meta: (triton.cdiv(T, meta["BLOCK_T"]) * triton.cdiv(H, meta["BLOCK_H"]),)
    block = tiles(values, BLOCK_T=(T, 32), BLOCK_H=(H, 128))
    cast_back_kernel[grid](values, scales, out, values.stride(0), scales.stride(0), T, H, rows, columns, **block)
    return out
