"""Linear in Pallas: (x · weightᵀ + bias) · scale + residual, for x [M, K] and weight [N, K].

A TPU runs its grid in order, the last axis fastest, and loads the next blocks while it works on the current blocks. So
the loop along K is not in the kernel: it is the grid's last axis. The sum is kept in scratch memory, which keeps its
contents from one program to the next.
"""

from functools import partial

import jax
import jax.numpy as jnp
import torch
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from torch import Tensor

from hw_kernels.pallas.runtime import LANES, SUBLANES, block_size, jax_dtype, to_jax, to_torch


def linear_kernel(x_ref, weight_ref, bias_ref, residual_ref, out_ref, acc_ref, *, K, scale):
    # SOLUTION: program (i, j, step) adds one product to `acc_ref`. With `pl.when`, clear `acc_ref` at the first step
    # and write the output at the last step. Both blocks hold garbage past K. `bias_ref` and `residual_ref` may be None.
    step, block_k = pl.program_id(2), x_ref.shape[1]

    @pl.when(step == 0)
    def start():
        acc_ref[...] = jnp.zeros_like(acc_ref)

    inside = step * block_k + jax.lax.broadcasted_iota(jnp.int32, (1, block_k), 1) < K
    x, weight = jnp.where(inside, x_ref[...], 0), jnp.where(inside, weight_ref[...], 0)
    acc_ref[...] += jnp.einsum("mk,nk->mn", x, weight, preferred_element_type=jnp.float32)

    @pl.when(step == pl.num_programs(2) - 1)
    def finish():
        y = acc_ref[...]
        if bias_ref is not None:
            y += bias_ref[...]
        y *= scale
        if residual_ref is not None:
            y += residual_ref[...]
        out_ref[...] = y.astype(out_ref.dtype)

    # END SOLUTION


@partial(jax.jit, static_argnames=["scale", "out_dtype", "interpret"])
def linear_call(
    x: jax.Array,
    weight: jax.Array,
    bias: jax.Array | None,
    residual: jax.Array | None,
    scale: float,
    out_dtype: jnp.dtype,
    interpret: bool = True,
) -> jax.Array:
    """x [M, K], weight [N, K], bias [1, N], residual [M, N] -> [M, N]"""
    (M, K), N = x.shape, len(weight)
    block_m, block_n, block_k = block_size(M, SUBLANES), block_size(N, LANES), block_size(K, LANES)
    tile = pl.BlockSpec((block_m, block_n), lambda i, j, step: (i, j))
    return pl.pallas_call(
        partial(linear_kernel, K=K, scale=scale),
        grid=(pl.cdiv(M, block_m), pl.cdiv(N, block_n), pl.cdiv(K, block_k)),
        in_specs=[
            pl.BlockSpec((block_m, block_k), lambda i, j, step: (i, step)),
            pl.BlockSpec((block_n, block_k), lambda i, j, step: (j, step)),
            None if bias is None else pl.BlockSpec((1, block_n), lambda i, j, step: (0, j)),
            None if residual is None else tile,
        ],
        out_specs=tile,
        out_shape=jax.ShapeDtypeStruct((M, N), out_dtype),
        scratch_shapes=[pltpu.VMEM((block_m, block_n), jnp.float32)],
        compiler_params=pltpu.CompilerParams(dimension_semantics=("parallel", "parallel", "arbitrary")),
        interpret=interpret,
    )(x, weight, bias, residual)


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    scale: float = 1.0,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """x [..., K], weight [N, K], bias [N], residual [..., N] -> [..., N]"""
    matrices = (
        None if each is None else to_jax(each.reshape(-1, each.shape[-1])) for each in (x, weight, bias, residual)
    )
    out = linear_call(*matrices, scale, jax_dtype(out_dtype or x.dtype))
    return to_torch(out).view(*x.shape[:-1], len(weight))
