"""Helpers for the Pallas ops: conversion from torch to JAX and back, and block sizes that a TPU would accept."""

import jax
import jax.numpy as jnp
import numpy as np
import torch
from torch import Tensor

from hw_kernels.errors import UnavailableError, UserError

jax.config.update("jax_platforms", "cpu")  # otherwise JAX would take most of the memory of any GPU
jax.config.update("jax_disable_most_optimizations", True)  # a small case takes far longer to compile than to run

DTYPES = {torch.float32: jnp.float32, torch.bfloat16: jnp.bfloat16, torch.float16: jnp.float16}

# A TPU stores a matrix in pieces of 8 × 128 fp32 numbers or 16 × 128 bf16 numbers. A block must hold whole pieces.
SUBLANES, LANES = 16, 128


def block_size(length: int, step: int) -> int:
    """A multiple of `step`, up to 512. It aims at a quarter of `length`, so that a small case spans several blocks."""
    return min(max(length // (4 * step), 1) * step, 512)


def jax_dtype(dtype: torch.dtype) -> jnp.dtype:
    if dtype not in DTYPES:
        raise UserError(f"the Pallas ops take float32, bfloat16 or float16, not {dtype}")
    return jnp.dtype(DTYPES[dtype])


def to_jax(x: Tensor) -> jax.Array:
    """A copy, since a JAX array has no strides and never changes."""
    if x.device.type != "cpu":
        raise UnavailableError(f"the Pallas ops are interpreted on the CPU, not on {x.device}; use --device cpu")
    if not x.numel():
        raise UserError(f"Pallas cannot cut a block from an empty tensor, of shape {list(x.shape)}")
    dtype = jax_dtype(x.dtype)
    values = x.detach().float().numpy()  # NumPy has no bf16, but fp32 holds every bf16 value exactly
    return jax.device_put(values.astype(dtype), jax.devices("cpu")[0])


def to_torch(x: jax.Array) -> Tensor:
    """JAX is asynchronous. Reading the values waits for the result, so a call that ends here can be timed."""
    return torch.from_numpy(np.array(x, np.float32, order="C")).to(getattr(torch, x.dtype.name))
