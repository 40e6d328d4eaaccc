"""Softmax of a row that is too wide for one block: loop over the row twice, one block at a time.

The first loop finds the row's maximum and its sum together. The sum is relative to the maximum so far, and is rescaled
whenever the maximum rises. The second loop writes the weights. Each element is read twice and written once.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, launcher


@triton.jit
def wide_softmax_kernel(x_ptr, out_ptr, row_stride, width, BLOCK: tl.constexpr):
    # SOLUTION: one program owns one row, and loops along it. Whole blocks of the row may be −inf.
    row = tl.program_id(0).to(tl.int64)
    x_ptr += row * row_stride
    out_ptr += row * width

    top, total = -1e30, 0.0  # not −inf: a masked block would give −inf − (−inf) = NaN
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + columns, mask=columns < width, other=float("-inf")).to(tl.float32)
        new_top = tl.maximum(top, tl.max(x))
        total = total * tl.exp(top - new_top) + tl.sum(tl.exp(x - new_top))
        top = new_top

    total = tl.where(total == 0, 1.0, total)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + columns, mask=columns < width, other=float("-inf")).to(tl.float32)
        tl.store(out_ptr + columns, tl.exp(x - top) / total, mask=columns < width)
    # END SOLUTION


@launcher
def wide_softmax(x: Tensor) -> Tensor:
    """x [..., width] -> [..., width]"""
    rows, width = as_rows(x), x.shape[-1]
    out = x.new_empty(x.shape)
    # BLOCK is not from `tiles`: one of the checker's rows has a million elements, too many to interpret 16 at a time.
    wide_softmax_kernel[(len(rows),)](rows, out, rows.stride(0), width, BLOCK=4096, num_warps=8)
    return out
