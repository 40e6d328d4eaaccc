"""RMSNorm's backward pass: from dy, the gradient of its output, the gradients of x and of the weight.

    r = 1 / √(mean(x²) + eps)        unit = x · r        g = dy · weight
    dx = r · (g − unit · mean(g · unit))        dweight = Σ over the rows of dy · unit

The means run along a row, within one program. The last sum runs down the columns, across all programs. r is computed
again and not saved, since x has to be read anyway.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check rms_norm_backward`; --hint and --debug help.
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
    # TODO: one program owns one row of dx, and works in fp32. Every program has a share in dweight, which starts as
    # zeros: add yours with `tl.atomic_add`.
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
