"""Softmax: turn each row of scores into weights that sum to one.

    y = exp(x) / Σ exp(x)

exp(89) overflows fp32, but subtracting the same number from every score does not change the result. A masked score is
−inf, and gets weight 0. No model masks a whole row, so the checker does not test such a row. Each element is read once
and written once.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check softmax`. If you are stuck, add --hint or --debug.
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
