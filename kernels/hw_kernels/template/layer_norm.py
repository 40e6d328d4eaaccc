"""LayerNorm: give each row zero mean and unit variance, then apply a learned gain and shift.

    y = (x − mean) / √(variance + eps) · weight + bias

The row stays in registers between its two sums, so it is still read only once.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check layer_norm`. If you are stuck, add --hint or --debug.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, block_for, launcher


@triton.jit
def layer_norm_kernel(x_ptr, weight_ptr, bias_ptr, out_ptr, row_stride, width, eps, BLOCK: tl.constexpr):
    # TODO: one program owns one row. Think about what the lanes past `width` hold after you subtract the mean.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    """x [..., width], weight and bias [width] -> [..., width]"""
    rows, width = as_rows(x), x.shape[-1]
    out = x.new_empty(x.shape)
    layer_norm_kernel[(len(rows),)](rows, weight, bias, out, rows.stride(0), width, eps, BLOCK=block_for(width))
    return out
