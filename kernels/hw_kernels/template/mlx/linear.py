"""Linear in MLX: (x · weightᵀ + bias) · scale + residual, for x [M, K] and weight [N, K].

The tiles belong to the library's matrix product. What is left to decide is where to round: a product of bf16 arrays
comes back in bf16, before the bias and the residual are added, where a Triton kernel would still hold it in fp32.

Check it with `hw check linear --kernels FOLDER`.
"""

import mlx.core as mx
import torch
from torch import Tensor

from hw_kernels.mlx.runtime import to_mlx, to_torch


def linear_graph(
    x: mx.array, weight: mx.array, bias: mx.array | None, residual: mx.array | None, scale: float
) -> mx.array:
    # TODO: widen to fp32 before the product, so that only the result is rounded. `bias` and `residual` may be None.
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
