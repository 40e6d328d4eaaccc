"""Grouped GEMM with weights in four bits: the kernel of `grouped_linear`, with scales."""

from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.grouped import grouped_matmul


@launcher
def int4_grouped_linear(x: Tensor, words: Tensor, scales: Tensor, starts: Tensor, counts: Tensor) -> Tensor:
    """x [rows, K], words [experts, N, ⌈K / 8⌉], starts and counts [experts] -> [rows, N]"""
    return grouped_matmul(x, words, starts, counts, "none", scales=scales)
