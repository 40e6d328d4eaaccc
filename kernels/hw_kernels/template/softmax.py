"""Softmax: turn each row of scores into weights that sum to one.

    y = exp(x) / Σ exp(x)

exp overflows fp32 at 89, but taking the same number from every score changes nothing. A masked score is −inf, and
gets weight 0. No model masks a whole row, so such a row is not checked. Each element is read once and written once.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check softmax`; --hint and --debug help.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, block_for, launcher


@triton.jit
def softmax_kernel(x_ptr, out_ptr, row_stride, width, BLOCK: tl.constexpr):
    # TODO: one program owns one row. The lanes past `width` must add nothing to the sum.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def softmax(x: Tensor) -> Tensor:
    """x [..., width] -> [..., width]"""
    rows, width = as_rows(x), x.shape[-1]
    out = x.new_empty(x.shape)
    softmax_kernel[(len(rows),)](rows, out, rows.stride(0), width, BLOCK=block_for(width))
    return out
