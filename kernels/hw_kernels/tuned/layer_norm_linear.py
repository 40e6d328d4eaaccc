"""LayerNorm and a projection: one launch for one token."""

import torch
from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.matmul import Epilogue
from hw_kernels.tuned.common.norm import Norm
from hw_kernels.tuned.common.projection import project


@launcher
def layer_norm_linear(
    x: Tensor,
    gain: Tensor,
    shift: Tensor,
    eps: float,
    weight: Tensor,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """x [..., K], gain and shift [K], weight [N, K], bias [N] -> [..., N]"""
    return project(x, weight, Epilogue(bias), Norm(gain, shift, eps), out_dtype)
