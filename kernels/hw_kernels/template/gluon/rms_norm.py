"""RMSNorm in Gluon: y = x / √(mean(x²) + eps) · weight.

The row and the gain are loaded in the same layout, so each thread has the gains of its own elements. Only the sum of
squares passes between threads. Each element is read once and written once.

Check your work with `hw check rms_norm --kernels FOLDER`.
"""

from torch import Tensor
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from hw_kernels.gluon.runtime import row_launch
from hw_kernels.launch import as_rows, launcher


@gluon.jit
def rms_norm_kernel(x_ptr, weight_ptr, out_ptr, row_stride, width, eps, BLOCK: gl.constexpr, LAYOUT: gl.constexpr):
    # TODO: one program owns one row, in LAYOUT. Square in fp32, and divide by `width`, not BLOCK.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    """x [..., width], weight [width] -> [..., width]"""
    rows, width = as_rows(x), x.shape[-1]
    out = x.new_empty(x.shape)
    rms_norm_kernel[(len(rows),)](rows, weight, out, rows.stride(0), width, eps, **row_launch(rows))
    return out
