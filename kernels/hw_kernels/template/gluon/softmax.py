"""Softmax in Gluon: y = exp(x) / Σ exp(x), along each row.

The layout decides what a reduction costs. First each thread reduces its own elements. Then the threads of a warp
combine their results with shuffles. Last, the warps combine their results in shared memory. Each element is read once
and written once.

Check your work with `hw check softmax --kernels FOLDER`.
"""

from torch import Tensor
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from hw_kernels.gluon.runtime import row_launch
from hw_kernels.launch import as_rows, launcher


@gluon.jit
def softmax_kernel(x_ptr, out_ptr, row_stride, width, BLOCK: gl.constexpr, LAYOUT: gl.constexpr):
    # TODO: one program owns one row, spread over its threads by LAYOUT. The lanes past `width` must add nothing.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def softmax(x: Tensor) -> Tensor:
    """x [..., width] -> [..., width]"""
    rows, width = as_rows(x), x.shape[-1]
    out = x.new_empty(x.shape)
    softmax_kernel[(len(rows),)](rows, out, rows.stride(0), width, **row_launch(rows))
    return out
