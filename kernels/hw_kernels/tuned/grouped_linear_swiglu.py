"""Grouped GEMM with SwiGLU in the epilogue."""

from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.grouped import grouped_matmul


@launcher
def grouped_linear_swiglu(x: Tensor, weight: Tensor, starts: Tensor, counts: Tensor) -> Tensor:
    """x [rows, K], weight [experts, 2 × N, K], starts and counts [experts] -> [rows, N]"""
    return grouped_matmul(x, weight, starts, counts, "swiglu")
