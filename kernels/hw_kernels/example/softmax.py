"""Softmax: turn each row of scores into weights that sum to one.

    y = exp(x) / Σ exp(x)

exp(89) overflows fp32, but subtracting the same number from every score does not change the result. A masked score is
−inf, and gets weight 0. No model masks a whole row, so the checker does not test such a row. Each element is read once
and written once.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, block_for, launcher


@triton.jit
def softmax_kernel(x_ptr, out_ptr, row_stride, width, BLOCK: tl.constexpr):
    # SOLUTION: one program owns one row. The lanes past `width` must add nothing to the sum.
    row = tl.program_id(0).to(tl.int64)
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    x = tl.load(x_ptr + row * row_stride + columns, mask=inside, other=float("-inf")).to(tl.float32)
    top = tl.max(x)
    weights = tl.exp(x - tl.where(top == float("-inf"), 0.0, top))  # −inf minus −inf would be NaN
    total = tl.sum(weights)
    tl.store(out_ptr + row * width + columns, weights / tl.where(total == 0, 1.0, total), mask=inside)
    # END SOLUTION


@launcher
def softmax(x: Tensor) -> Tensor:
    """x [..., width] -> [..., width]"""
    rows, width = as_rows(x), x.shape[-1]
    out = x.new_empty(x.shape)
    softmax_kernel[(len(rows),)](rows, out, rows.stride(0), width, BLOCK=block_for(width))
    return out
