"""Activations: each output depends on one or two inputs."""

import math

import torch
from torch import Tensor

from scratch_reference.precision import widen


def gelu(x: Tensor) -> Tensor:
    """x · Φ(x), where Φ is the normal distribution function.   [..., width] -> [..., width]"""
    wide = widen(x)
    return (wide * 0.5 * (1 + torch.erf(wide / math.sqrt(2)))).to(x.dtype)


def swiglu(x: Tensor) -> Tensor:
    """silu(gate) · up, where each row is [gate | up].   [..., 2 × width] -> [..., width]"""
    gate, up = widen(x).chunk(2, dim=-1)
    return (gate * torch.sigmoid(gate) * up).to(x.dtype)
