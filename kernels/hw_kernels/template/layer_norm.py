"""LayerNorm: give each row zero mean and unit variance, then a learned gain and shift.

    y = (x − mean) / √(variance + eps) · weight + bias

The row stays in registers between its two sums, so it is still read only once.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check layer_norm`; --hint and --debug help.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, block_for, launcher


@triton.jit
def layer_norm_kernel(x_ptr, weight_ptr, bias_ptr, out_ptr, row_stride, width, eps, BLOCK: tl.constexpr):
    # TODO: one program owns one row. Think what the lanes past `width` hold once the mean is subtracted.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    """x [..., width], weight and bias [width] -> [..., width]"""
    rows, width = as_rows(x), x.shape[-1]
    out = x.new_empty(x.shape)
    layer_norm_kernel[(len(rows),)](rows, weight, bias, out, rows.stride(0), width, eps, BLOCK=block_for(width))
    return out
