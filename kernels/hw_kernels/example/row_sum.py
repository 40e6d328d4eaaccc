"""Row sum: out[row] = Σ x[row, column].

Programs cannot talk to each other, so one program takes a whole row. The row may be wider than a block, so the program
loops over the row. Each element is read once and almost nothing is written, so memory bandwidth is the limit.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def row_sum_kernel(x_ptr, out_ptr, row_stride, width, BLOCK: tl.constexpr):
    # SOLUTION: one program owns one row, and adds it up BLOCK columns at a time, in fp32.
    row = tl.program_id(0).to(tl.int64)
    totals = tl.zeros([BLOCK], tl.float32)  # one total per lane; the lanes are added together only at the end
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        totals += tl.load(x_ptr + row * row_stride + columns, mask=columns < width, other=0.0)
    tl.store(out_ptr + row, tl.sum(totals))
    # END SOLUTION


@launcher
def row_sum(x: Tensor) -> Tensor:
    """x [rows, width] -> [rows]"""
    rows, width = x.shape
    out = x.new_empty(rows)
    row_sum_kernel[(rows,)](x, out, x.stride(0), width, **tiles(x, BLOCK=(width, 1024)))
    return out
