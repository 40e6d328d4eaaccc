"""Softmax in Pallas: a program is handed a block of whole rows, and fills the same block of the output.

There are no pointers. A `BlockSpec` gives a block's shape, and maps a program's index in the grid to the block's index
in the array. The last block may extend past the end of the array. Reads there give garbage, and writes there are
ignored. The rows are independent, so this kernel needs no mask.

Check your work with `hw check softmax --kernels FOLDER`.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from torch import Tensor

from hw_kernels.pallas.runtime import SUBLANES, to_jax, to_torch


def softmax_kernel(x_ref, out_ref):
    # TODO: `x_ref[...]` reads the block, [rows, width]. Work in fp32, and cast to `out_ref.dtype` to write.
    raise NotImplementedError("TODO: put your code in place of this line")


@partial(jax.jit, static_argnames="interpret")
def softmax_call(x: jax.Array, interpret: bool = True) -> jax.Array:
    """x [rows, width] -> [rows, width]"""
    rows, width = x.shape
    block = pl.BlockSpec((SUBLANES, width), lambda i: (i, 0))
    return pl.pallas_call(
        softmax_kernel,
        grid=(pl.cdiv(rows, SUBLANES),),
        in_specs=[block],
        out_specs=block,
        out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype),
        interpret=interpret,
    )(x)


def softmax(x: Tensor) -> Tensor:
    """x [..., width] -> [..., width]"""
    return to_torch(softmax_call(to_jax(x.reshape(-1, x.shape[-1])))).view(x.shape)
