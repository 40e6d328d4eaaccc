"""A projection with an fp8 weight: the kernels of `linear`, with scales."""

import torch
from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.matmul import Epilogue
from hw_kernels.tuned.common.projection import project


@launcher
def fp8_linear(
    x: Tensor,
    x_scales: Tensor | None,
    weight: Tensor,
    weight_scales: Tensor,
    out_dtype: torch.dtype,
    residual: Tensor | None = None,
    scale: float = 1.0,
) -> Tensor:
    """x [M, K], weight [N, K], residual [M, N] -> [M, N]"""
    epilogue = Epilogue(scale=scale, residual=residual)
    return project(x, weight, epilogue, out_dtype=out_dtype, x_scales=x_scales, weight_scales=weight_scales)
