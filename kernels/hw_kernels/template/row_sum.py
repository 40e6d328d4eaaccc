"""Row sum: out[row] = Σ x[row, column].

Programs cannot talk to each other, so one program takes a whole row. The row may be wider than a block, so the program
loops over the row. Each element is read once and almost nothing is written, so memory bandwidth is the limit.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check row_sum`. If you are stuck, add --hint or --debug.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def row_sum_kernel(x_ptr, out_ptr, row_stride, width, BLOCK: tl.constexpr):
    # TODO: one program owns one row, and adds it up BLOCK columns at a time, in fp32.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def row_sum(x: Tensor) -> Tensor:
    """x [rows, width] -> [rows]"""
    rows, width = x.shape
    out = x.new_empty(rows)
    row_sum_kernel[(rows,)](x, out, x.stride(0), width, **tiles(x, BLOCK=(width, 1024)))
    return out
