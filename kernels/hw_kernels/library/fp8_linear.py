"""Convert the operands from fp8 to fp32, and then call cuBLAS.

PyTorch can multiply in fp8 with a scale for each block only on some GPUs, and only if both operands are in fp8. So in
this backend, fp8 weights save memory but cost time.
"""

import torch
from torch import Tensor

from hw_kernels.library.common import from_fp8
from hw_kernels.library.linear import linear


def fp8_linear(
    x: Tensor,
    x_scales: Tensor | None,
    weight: Tensor,
    weight_scales: Tensor,
    out_dtype: torch.dtype,
    residual: Tensor | None = None,
    scale: float = 1.0,
) -> Tensor:
    return linear(from_fp8(x, x_scales), from_fp8(weight, weight_scales), residual=residual, scale=scale).to(out_dtype)
