"""Softmax of a row that no block can hold: walk along it twice, a block at a time.

The first walk finds the row's maximum and its sum together. The sum is kept relative to the maximum so far, and is
shrunk whenever that rises. The second walk writes the weights. Each element is read twice and written once.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check wide_softmax`; --hint and --debug help.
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
    # Not from `tiles`: one of the checker's rows has a million elements, too many to interpret 16 at a time.
    wide_softmax_kernel[(len(rows),)](rows, out, rows.stride(0), width, BLOCK=4096, num_warps=8)
    return out
