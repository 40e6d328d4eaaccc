"""LayerNorm: give each row zero mean and unit variance, then apply a learned gain and shift.

    y = (x − mean) / √(variance + eps) · weight + bias

Padding is a value, not a mask: after the load, a padding element takes part in the arithmetic like any other element.
As in RMSNorm, `allow_tma=False` reduces the registers that a program reserves.

Check your work with `hw check layer_norm --kernels FOLDER`.
"""

import cuda.tile as ct
from torch import Tensor

from hw_kernels.cutile.runtime import ZERO, TileKernel
from hw_kernels.launch import as_rows, block_for, launcher


@TileKernel
def layer_norm_kernel(x, weight, bias, out, eps, BLOCK: ct.Constant[int]):
    # TODO: one program owns one row. Think about what the padding holds after you subtract the mean.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    """x [..., width], weight and bias [width] -> [..., width]"""
    rows, out = as_rows(x), x.new_empty(x.shape)
    layer_norm_kernel[(len(rows),)](rows, weight, bias, as_rows(out), eps, BLOCK=block_for(x.shape[-1]))
    return out
