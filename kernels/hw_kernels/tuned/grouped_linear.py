"""Grouped GEMM, with the tiles of all the experts in one queue."""

from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.grouped import grouped_matmul


@launcher
def grouped_linear(x: Tensor, weight: Tensor, starts: Tensor, counts: Tensor) -> Tensor:
    """x [rows, K], weight [experts, N, K], starts and counts [experts] -> [rows, N]"""
    return grouped_matmul(x, weight, starts, counts, "none")
