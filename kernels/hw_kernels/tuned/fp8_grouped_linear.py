"""Grouped GEMM with fp8 weights: the kernel of `grouped_linear` with scales, or `large_fp8` for large groups."""

import torch
from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.grouped import grouped_matmul
from hw_kernels.tuned.common.matmul_fp8_large import large_fp8, suits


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
    is_large = len(x) >= tables.LARGE_GROUP * len(weight)
    if x_scales is not None and is_large and suits(x, weight, weight_scales, out_dtype):
        out = x.new_empty(len(x), weight.shape[1], dtype=out_dtype)
        large_fp8(x, x_scales, weight, weight_scales, out, (starts, counts))
        return out
    return grouped_matmul(x, weight, starts, counts, "none", out_dtype, x_scales, weight_scales)
