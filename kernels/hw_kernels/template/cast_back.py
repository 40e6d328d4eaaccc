"""Cast back from fp8: multiply each value by the scale of its block in fp32, then round once.

One kernel handles every layout: a block is 1 × 128 for a per-token cast, and 128 × 1 for a per-channel cast. A scale
has four times as many bytes as a value. So when many elements share a scale, avoid loading the scale once per element.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check cast_back`. If you are stuck, add --hint or --debug.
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
    # TODO: program i × ⌈H / BLOCK_H⌉ + j owns tile (i, j). Element (t, h) has scale (t // ROWS, h // COLUMNS). A tile
    # may span many blocks, or lie inside one.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def cast_back(values: Tensor, scales: Tensor, rows: int, columns: int, dtype: torch.dtype) -> Tensor:
    """fp8 values [T, H], fp32 scales [⌈T / rows⌉, ⌈H / columns⌉] -> [T, H]"""
    T, H = values.shape
    out = values.new_empty(T, H, dtype=dtype)
    grid = lambda meta: (triton.cdiv(T, meta["BLOCK_T"]) * triton.cdiv(H, meta["BLOCK_H"]),)
    block = tiles(values, BLOCK_T=(T, 32), BLOCK_H=(H, 128))
    cast_back_kernel[grid](values, scales, out, values.stride(0), scales.stride(0), T, H, rows, columns, **block)
    return out
