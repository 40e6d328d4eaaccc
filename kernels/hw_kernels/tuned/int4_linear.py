"""A projection with a weight in four bits: the kernels of `linear`, with scales."""

import torch
from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.matmul import Epilogue
from hw_kernels.tuned.common.projection import project


@launcher
def int4_linear(
    x: Tensor,
    words: Tensor,
    scales: Tensor,
    residual: Tensor | None = None,
    scale: float = 1.0,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """x [M, K], words [N, ⌈K / 8⌉], scales [N, ⌈K / 32⌉], residual [M, N] -> [M, N]"""
    return project(x, words, Epilogue(scale=scale, residual=residual), out_dtype=out_dtype, weight_scales=scales)
