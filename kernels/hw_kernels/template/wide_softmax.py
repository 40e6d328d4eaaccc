"""Softmax of a row that is too wide for one block: loop over the row twice, one block at a time.

The first loop finds the row's maximum and its sum together. The sum is relative to the maximum so far, and is rescaled
whenever the maximum rises. The second loop writes the weights. Each element is read twice and written once.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check wide_softmax`. If you are stuck, add --hint or --debug.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, launcher


@triton.jit
def wide_softmax_kernel(x_ptr, out_ptr, row_stride, width, BLOCK: tl.constexpr):
    # TODO: one program owns one row, and loops along it. Whole blocks of the row may be −inf.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def wide_softmax(x: Tensor) -> Tensor:
    """x [..., width] -> [..., width]"""
    rows, width = as_rows(x), x.shape[-1]
    out = x.new_empty(x.shape)
    # BLOCK is not from `tiles`: one of the checker's rows has a million elements, too many to interpret 16 at a time.
    wide_softmax_kernel[(len(rows),)](rows, out, rows.stride(0), width, BLOCK=4096, num_warps=8)
    return out
