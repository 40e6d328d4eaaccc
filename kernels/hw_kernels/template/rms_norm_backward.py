"""RMSNorm's backward pass: compute the gradients of x and of the weight from dy, the gradient of the output.

    r = 1 / √(mean(x²) + eps)        unit = x · r        g = dy · weight
    dx = r · (g − unit · mean(g · unit))        dweight = Σ over the rows of dy · unit

Each mean is taken along a row, within one program. The sum for dweight is taken down the columns, across all programs.
r is computed again and not saved from the forward pass, since x has to be read anyway.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check rms_norm_backward`. If you are stuck, add --hint or --debug.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, block_for, launcher


@triton.jit
def rms_norm_backward_kernel(
    dy_ptr, x_ptr, weight_ptr, dx_ptr, dweight_ptr,
    dy_stride, x_stride, width, eps,
    BLOCK: tl.constexpr,
):  # fmt: skip
    # TODO: one program owns one row of dx, and works in fp32. Every program contributes to dweight, which starts as
    # zeros. Add this row's contribution with `tl.atomic_add`.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def rms_norm_backward(dy: Tensor, x: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    """dy and x [..., width], weight [width] -> dx [..., width], dweight [width]"""
    dy_rows, x_rows, width = as_rows(dy), as_rows(x), x.shape[-1]
    dx, dweight = x.new_empty(x.shape), weight.new_zeros(width, dtype=torch.float32)
    rms_norm_backward_kernel[(len(x_rows),)](
        dy_rows, x_rows, weight, dx, dweight,
        dy_rows.stride(0), x_rows.stride(0), width, eps,
        BLOCK=block_for(width),
    )  # fmt: skip
    return dx, dweight.to(weight.dtype)
