"""RMSNorm: scale each row to unit root mean square, then by a learned gain.

    y = x / √(mean(x²) + eps) · weight

Each element is read once and written once, so memory bandwidth is the limit.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, block_for, launcher


@triton.jit
def rms_norm_kernel(x_ptr, weight_ptr, out_ptr, row_stride, width, eps, BLOCK: tl.constexpr):
    # SOLUTION: one program owns one row. Square in fp32, and divide by `width`, not BLOCK.
    row = tl.program_id(0).to(tl.int64)
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    x = tl.load(x_ptr + row * row_stride + columns, mask=inside, other=0.0).to(tl.float32)
    weight = tl.load(weight_ptr + columns, mask=inside, other=0.0)
    mean_square = tl.sum(x * x) / width
    tl.store(out_ptr + row * width + columns, x * tl.rsqrt(mean_square + eps) * weight, mask=inside)
    # END SOLUTION


@launcher
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    """x [..., width], weight [width] -> [..., width]"""
    rows, width = as_rows(x), x.shape[-1]
    out = x.new_empty(x.shape)
    rms_norm_kernel[(len(rows),)](rows, weight, out, rows.stride(0), width, eps, BLOCK=block_for(width))
    return out
