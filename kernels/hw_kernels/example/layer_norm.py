"""LayerNorm: give each row zero mean and unit variance, then apply a learned gain and shift.

    y = (x − mean) / √(variance + eps) · weight + bias

The row stays in registers between its two sums, so it is still read only once.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, block_for, launcher


@triton.jit
def layer_norm_kernel(x_ptr, weight_ptr, bias_ptr, out_ptr, row_stride, width, eps, BLOCK: tl.constexpr):
    # SOLUTION: one program owns one row. Think about what the lanes past `width` hold after you subtract the mean.
    row = tl.program_id(0).to(tl.int64)
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    x = tl.load(x_ptr + row * row_stride + columns, mask=inside, other=0.0).to(tl.float32)
    weight = tl.load(weight_ptr + columns, mask=inside, other=0.0)
    bias = tl.load(bias_ptr + columns, mask=inside, other=0.0)
    centred = tl.where(inside, x - tl.sum(x) / width, 0.0)
    variance = tl.sum(centred * centred) / width
    tl.store(out_ptr + row * width + columns, centred * tl.rsqrt(variance + eps) * weight + bias, mask=inside)
    # END SOLUTION


@launcher
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    """x [..., width], weight and bias [width] -> [..., width]"""
    rows, width = as_rows(x), x.shape[-1]
    out = x.new_empty(x.shape)
    layer_norm_kernel[(len(rows),)](rows, weight, bias, out, rows.stride(0), width, eps, BLOCK=block_for(width))
    return out
