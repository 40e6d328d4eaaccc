"""Helpers for the MLX ops: conversion from torch to MLX and back."""

import mlx.core as mx
import numpy as np
import torch
from torch import Tensor

from hw_kernels.errors import UnavailableError, UserError

DTYPES = {torch.float32: mx.float32, torch.bfloat16: mx.bfloat16, torch.float16: mx.float16}


def to_mlx(x: Tensor) -> mx.array:
    """A copy, of the same type."""
    if x.device.type != "cpu":
        raise UnavailableError(f"the MLX ops take tensors on the CPU, not on {x.device}; use --device cpu")
    if x.dtype not in DTYPES:
        raise UserError(f"the MLX ops take float32, bfloat16 or float16, not {x.dtype}")
    values = x.detach().float().contiguous().numpy()  # NumPy has no bf16, but fp32 holds it exactly
    return mx.array(values, dtype=DTYPES[x.dtype])


def to_torch(x: mx.array, dtype: torch.dtype) -> Tensor:
    """MLX is lazy. Reading the values forces the computation, so a call that ends here can be timed."""
    return torch.from_numpy(np.array(x.astype(mx.float32), order="C")).to(dtype)
