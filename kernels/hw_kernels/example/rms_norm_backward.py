"""RMSNorm's backward pass: compute the gradients of x and of the weight from dy, the gradient of the output.

    r = 1 / √(mean(x²) + eps)        unit = x · r        g = dy · weight
    dx = r · (g − unit · mean(g · unit))        dweight = Σ over the rows of dy · unit

Each mean is taken along a row, within one program. The sum for dweight is taken down the columns, across all programs.
r is computed again and not saved from the forward pass, since x has to be read anyway.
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
    # SOLUTION: one program owns one row of dx, and works in fp32. Every program contributes to dweight, which starts as
    # zeros. Add this row's contribution with `tl.atomic_add`.
    row = tl.program_id(0).to(tl.int64)
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    dy = tl.load(dy_ptr + row * dy_stride + columns, mask=inside, other=0.0).to(tl.float32)
    x = tl.load(x_ptr + row * x_stride + columns, mask=inside, other=0.0).to(tl.float32)
    weight = tl.load(weight_ptr + columns, mask=inside, other=0.0)

    r = tl.rsqrt(tl.sum(x * x) / width + eps)
    unit, g = x * r, dy * weight
    dx = r * (g - unit * (tl.sum(g * unit) / width))
    tl.store(dx_ptr + row * width + columns, dx, mask=inside)
    tl.atomic_add(dweight_ptr + columns, dy * unit, mask=inside, sem="relaxed")
    # END SOLUTION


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
