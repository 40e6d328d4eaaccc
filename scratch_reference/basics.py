"""Small ops for learning a kernel language. No model calls them."""

import torch
from torch import Tensor

from scratch_reference.precision import widen


def vector_add(x: Tensor, y: Tensor) -> Tensor:
    """[count], [count] -> [count]"""
    return x + y


def saxpy(x: Tensor, y: Tensor, a: float) -> Tensor:
    """a · x + y.   [count], [count] -> [count]"""
    return (a * widen(x) + widen(y)).to(x.dtype)


def row_sum(x: Tensor) -> Tensor:
    """[rows, width] -> [rows]"""
    return widen(x).sum(dim=1).to(x.dtype)


def add_bias(x: Tensor, bias: Tensor) -> Tensor:
    """Add the same vector to every row.   x [M, N], bias [N] -> [M, N]"""
    return x + bias[None, :]


def stereo_to_mono(left: Tensor, right: Tensor, dtype: torch.dtype) -> Tensor:
    """The mean of two channels of sound, scaled to lie between −1 and 1.   int16 [count], [count] -> `dtype` [count]"""
    return ((left.float() + right.float()) / 65536).to(dtype)
