"""RMSNorm: scale each row to unit root mean square, then by a learned gain.

    y = x / √(mean(x²) + eps) · weight

Each element is read once and written once, so memory bandwidth is the limit.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check rms_norm`. If you are stuck, add --hint or --debug.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, block_for, launcher


@triton.jit
def rms_norm_kernel(x_ptr, weight_ptr, out_ptr, row_stride, width, eps, BLOCK: tl.constexpr):
    # TODO: one program owns one row. Square in fp32, and divide by `width`, not BLOCK.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    """x [..., width], weight [width] -> [..., width]"""
    rows, width = as_rows(x), x.shape[-1]
    out = x.new_empty(x.shape)
    rms_norm_kernel[(len(rows),)](rows, weight, out, rows.stride(0), width, eps, BLOCK=block_for(width))
    return out
