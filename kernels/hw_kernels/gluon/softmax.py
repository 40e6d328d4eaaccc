"""Softmax in Gluon: y = exp(x) / Σ exp(x), along each row.

The layout decides what a reduction costs. First each thread reduces its own elements. Then the threads of a warp
combine their results with shuffles. Last, the warps combine their results in shared memory. Each element is read once
and written once.
"""

from torch import Tensor
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from hw_kernels.gluon.runtime import row_launch
from hw_kernels.launch import as_rows, launcher


@gluon.jit
def softmax_kernel(x_ptr, out_ptr, row_stride, width, BLOCK: gl.constexpr, LAYOUT: gl.constexpr):
    # SOLUTION: one program owns one row, spread over its threads by LAYOUT. The lanes past `width` must add nothing.
    row = gl.program_id(0).to(gl.int64)
    columns = gl.arange(0, BLOCK, LAYOUT)
    inside = columns < width
    x = gl.load(x_ptr + row * row_stride + columns, mask=inside, other=float("-inf")).to(gl.float32)
    top = gl.max(x, axis=0)
    weights = gl.exp(x - gl.where(top == float("-inf"), 0.0, top))  # −inf minus −inf would be NaN
    total = gl.sum(weights, axis=0)
    gl.store(out_ptr + row * width + columns, weights * (1 / gl.where(total == 0, 1.0, total)), mask=inside)
    # END SOLUTION


@launcher
def softmax(x: Tensor) -> Tensor:
    """x [..., width] -> [..., width]"""
    rows, width = as_rows(x), x.shape[-1]
    out = x.new_empty(x.shape)
    softmax_kernel[(len(rows),)](rows, out, rows.stride(0), width, **row_launch(rows))
    return out
