"""Linear in MLX: (x · weightᵀ + bias) · scale + residual, for x [M, K] and weight [N, K].

MLX's matmul chooses the tiles, so you only decide where to round. A product of bf16 arrays is rounded to bf16 before
the bias and the residual are added. A Triton kernel would still hold the product in fp32 at that point.

Check your work with `hw check linear --kernels FOLDER`.
"""

import mlx.core as mx
import torch
from torch import Tensor

from hw_kernels.mlx.runtime import to_mlx, to_torch


def linear_graph(
    x: mx.array, weight: mx.array, bias: mx.array | None, residual: mx.array | None, scale: float
) -> mx.array:
    # TODO: cast to fp32 before the product, so that only the result is rounded. `bias` and `residual` may be None.
    raise NotImplementedError("TODO: put your code in place of this line")


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    scale: float = 1.0,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """x [..., K], weight [N, K], bias [N], residual [..., N] -> [..., N]"""
    bias_array, residual_array = (None if each is None else to_mlx(each) for each in (bias, residual))
    return to_torch(linear_graph(to_mlx(x), to_mlx(weight), bias_array, residual_array, scale), out_dtype or x.dtype)
