"""RMSNorm in Gluon: y = x / √(mean(x²) + eps) · weight.

The row and the gain are loaded in the same layout, so each thread has the gains of its own elements. Only the sum of
squares passes between threads. Each element is read once and written once.
"""

from torch import Tensor
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from hw_kernels.gluon.runtime import row_launch
from hw_kernels.launch import as_rows, launcher


@gluon.jit
def rms_norm_kernel(x_ptr, weight_ptr, out_ptr, row_stride, width, eps, BLOCK: gl.constexpr, LAYOUT: gl.constexpr):
    # SOLUTION: one program owns one row, in LAYOUT. Square in fp32, and divide by `width`, not BLOCK.
    row = gl.program_id(0).to(gl.int64)
    columns = gl.arange(0, BLOCK, LAYOUT)
    inside = columns < width
    x = gl.load(x_ptr + row * row_stride + columns, mask=inside, other=0.0).to(gl.float32)
    weight = gl.load(weight_ptr + columns, mask=inside, other=0.0)
    mean_square = gl.sum(x * x, axis=0) / width
    gl.store(out_ptr + row * width + columns, x * gl.rsqrt(mean_square + eps) * weight, mask=inside)
    # END SOLUTION


@launcher
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    """x [..., width], weight [width] -> [..., width]"""
    rows, width = as_rows(x), x.shape[-1]
    out = x.new_empty(x.shape)
    rms_norm_kernel[(len(rows),)](rows, weight, out, rows.stride(0), width, eps, **row_launch(rows))
    return out
