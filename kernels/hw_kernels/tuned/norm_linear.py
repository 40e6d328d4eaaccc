"""RMSNorm and a projection: one launch for one token."""

import torch
from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.matmul import Epilogue
from hw_kernels.tuned.common.norm import Norm
from hw_kernels.tuned.common.projection import project


@launcher
def norm_linear(
    x: Tensor, gain: Tensor, eps: float, weight: Tensor, scale: float = 1.0, out_dtype: torch.dtype | None = None
) -> Tensor:
    """x [..., K], gain [K], weight [N, K] -> [..., N]"""
    return project(x, weight, Epilogue(scale=scale), Norm(gain, shift=None, eps=eps), out_dtype)
