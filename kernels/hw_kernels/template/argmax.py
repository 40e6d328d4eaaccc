"""Argmax: find the index of the largest value in each row. If values are equal, choose the lower index.

A row of logits is far wider than a block, so one program loops over the row. Each lane keeps the largest value that it
has seen. The lanes are compared only once, at the end.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check argmax`. If you are stuck, add --hint or --debug.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, launcher, tiles


@triton.jit
def argmax_kernel(x_ptr, out_ptr, row_stride, width, BLOCK: tl.constexpr):
    # TODO: one program owns one row, and loops over its blocks. Keep the largest values and their indices.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def argmax(x: Tensor) -> Tensor:
    """x [..., width] -> int64 [...]"""
    rows, width = as_rows(x), x.shape[-1]
    out = x.new_empty(x.shape[:-1], dtype=torch.int64)
    argmax_kernel[(len(rows),)](rows, out, rows.stride(0), width, **tiles(x, BLOCK=(width, 4096)))
    return out
