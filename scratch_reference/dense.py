"""Matrix products. Weights are stored [outputs, inputs], so both operands are read along their rows.

PyTorch's matmul accumulates in fp32 even for 16-bit inputs, so the inputs do not need to be widened first.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from scratch_reference.precision import widen


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    scale: float = 1.0,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """(x · weightᵀ + bias) · scale + residual

    x [..., K], weight [N, K], bias [N], residual [..., N] -> [..., N], in `out_dtype` or else x's type.
    """
    out_dtype = out_dtype or x.dtype
    exact = torch.promote_types(x.dtype, out_dtype)
    y = widen(x.to(exact) @ weight.to(exact).T)
    if bias is not None:
        y = y + bias
    y = y * scale
    if residual is not None:
        y = y + residual
    return y.to(out_dtype)


def transpose(x: Tensor) -> Tensor:
    """x [M, N] or [batch, M, N] -> [N, M] or [batch, N, M], as a contiguous copy and not a view"""
    return x.mT.clone(memory_format=torch.contiguous_format)


def gemm_nt(a: Tensor, b: Tensor, c: Tensor | None = None, out_dtype: torch.dtype | None = None) -> Tensor:
    """a · bᵀ + c, as in a GEMM library. c is a running sum, such as a gradient, and its dtype may be wider.

    a [M, K], b [N, K], c [M, N] -> [M, N], in c's type, or else in `out_dtype`, or else in a's. K may be 0.
    """
    product = widen(a) @ widen(b).T
    return product.to(out_dtype or a.dtype) if c is None else (product + c).to(c.dtype)


def head_linear(x: Tensor, weight: Tensor) -> Tensor:
    """Multiply each head by its own matrix.   x [tokens, heads, K], weight [heads, N, K] -> [tokens, heads, N]"""
    return torch.einsum("thk,hnk->thn", x, weight).contiguous()


def conv1d(x: Tensor, weight: Tensor, bias: Tensor, stride: int) -> Tensor:
    """Convolve along time. The filter has an odd number of taps, and x is padded with zeros at both ends.

    x [batch, frames, K], weight [N, taps, K], bias [N] -> [batch, ⌈frames / stride⌉, N]
    """
    taps = weight.shape[1]
    padded = F.pad(x, (0, 0, taps // 2, taps // 2))
    windows = padded.unfold(1, taps, stride).transpose(2, 3)  # [batch, outputs, taps, K]
    return linear(windows.flatten(2), weight.flatten(1), bias)
