"""PyTorch has no grouped product with a scale for each block, so the chosen experts are converted to fp32."""

import torch
from torch import Tensor

from hw_kernels.library.common import from_fp8, gathered_product


def fp8_grouped_linear(
    x: Tensor,
    x_scales: Tensor | None,
    weight: Tensor,
    weight_scales: Tensor,
    starts: Tensor,
    counts: Tensor,
    out_dtype: torch.dtype,
) -> Tensor:
    def matrices_of(experts: Tensor) -> Tensor:
        return from_fp8(weight[experts], weight_scales[experts])

    return gathered_product(from_fp8(x, x_scales), matrices_of, starts, counts).to(out_dtype)
