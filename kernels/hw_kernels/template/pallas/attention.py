"""Flash attention in Pallas: a block of queries stays in place while the grid's last axis loops over the keys.

Triton's loop keeps three things in registers: each row's maximum so far, its sum of weights, and its weighted sum of
values. This kernel keeps them in scratch memory. When a later block raises the maximum, both sums are rescaled.

Query head h reads key head h // group. If `causal` is true, query i sees the keys j ≤ i + keys − queries. The output of
a query that sees no key is all zeros.

Check your work with `hw check attention --kernels FOLDER`.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from torch import Tensor

from hw_kernels.pallas.runtime import SUBLANES, block_size, to_jax, to_torch


def attention_kernel(q_ref, k_ref, v_ref, out_ref, top_ref, total_ref, acc_ref, *, queries, keys, scale, causal):
    # TODO: program (sequence, head, i, step) updates the three scratch arrays with one block of keys. Initialise the
    # arrays at the first step, and divide at the last step. Past `keys`, the values are garbage too, and 0 × NaN is
    # NaN.
    raise NotImplementedError("TODO: put your code in place of this line")


@partial(jax.jit, static_argnames=["scale", "causal", "interpret"])
def attention_call(
    q: jax.Array, k: jax.Array, v: jax.Array, scale: float, causal: bool, interpret: bool = True
) -> jax.Array:
    """q [batch, heads, queries, D], k and v [batch, kv_heads, keys, D or Dv] -> [batch, heads, queries, Dv]"""
    (batch, heads, queries, D), (_, kv_heads, keys, Dv) = q.shape, v.shape
    block_m, block_n = block_size(queries, SUBLANES), block_size(keys, SUBLANES)
    of_queries = lambda sequence, head, i, step: (sequence, head, i, 0)
    of_keys = lambda sequence, head, i, step: (sequence, jax.lax.div(head, heads // kv_heads), step, 0)
    return pl.pallas_call(
        partial(attention_kernel, queries=queries, keys=keys, scale=scale, causal=causal),
        grid=(batch, heads, pl.cdiv(queries, block_m), pl.cdiv(keys, block_n)),
        in_specs=[  # None takes one element of an axis, and hides that axis from the kernel
            pl.BlockSpec((None, None, block_m, D), of_queries),
            pl.BlockSpec((None, None, block_n, D), of_keys),
            pl.BlockSpec((None, None, block_n, Dv), of_keys),
        ],
        out_specs=pl.BlockSpec((None, None, block_m, Dv), of_queries),
        out_shape=jax.ShapeDtypeStruct((batch, heads, queries, Dv), q.dtype),
        scratch_shapes=[pltpu.VMEM((block_m, width), jnp.float32) for width in (1, 1, Dv)],
        compiler_params=pltpu.CompilerParams(dimension_semantics=("parallel", "parallel", "parallel", "arbitrary")),
        interpret=interpret,
    )(q, k, v)


def attention(q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool = False) -> Tensor:
    """q [batch, queries, heads, D], k and v [batch, keys, kv_heads, D or Dv] -> [batch, queries, heads, Dv]"""
    heads_first = (to_jax(x.transpose(1, 2)) for x in (q, k, v))  # a TPU's matrix is the last two axes
    return to_torch(attention_call(*heads_first, scale, causal)).transpose(1, 2).contiguous()
