"""Grouped GEMM with fp8 weights: the kernel of `grouped_linear`, with scales."""

import torch
from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.grouped import grouped_matmul


@launcher
def fp8_grouped_linear(
    x: Tensor,
    x_scales: Tensor | None,
    weight: Tensor,
    weight_scales: Tensor,
    starts: Tensor,
    counts: Tensor,
    out_dtype: torch.dtype,
) -> Tensor:
    """x [rows, K], weight [experts, N, K], starts and counts [experts] -> [rows, N]"""
    return grouped_matmul(x, weight, starts, counts, "none", out_dtype, x_scales, weight_scales)
