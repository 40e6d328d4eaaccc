"""LayerNorm: give each row zero mean and unit variance, then apply a learned gain and shift.

    y = (x − mean) / √(variance + eps) · weight + bias

Padding is a value, not a mask: after the load, a padding element takes part in the arithmetic like any other element.
As in RMSNorm, `allow_tma=False` reduces the registers that a program reserves.
"""

import cuda.tile as ct
from torch import Tensor

from hw_kernels.cutile.runtime import ZERO, TileKernel
from hw_kernels.launch import as_rows, block_for, launcher


@TileKernel
def layer_norm_kernel(x, weight, bias, out, eps, BLOCK: ct.Constant[int]):
    # SOLUTION: one program owns one row. Think about what the padding holds after you subtract the mean.
    row, width = ct.bid(0), x.shape[1]
    values = ct.load(x, (row, 0), (1, BLOCK), padding_mode=ZERO, allow_tma=False).astype(ct.float32)
    gain = ct.load(weight, (0,), (BLOCK,), allow_tma=False)
    shift = ct.load(bias, (0,), (BLOCK,), allow_tma=False)
    inside = ct.arange(BLOCK, dtype=ct.int32) < width
    centred = ct.where(inside, values - ct.sum(values) / width, 0.0)
    variance = ct.sum(centred * centred) / width
    y = centred * ct.rsqrt(variance + eps) * gain + shift
    ct.store(out, (row, 0), y.astype(out.dtype), allow_tma=False)
    # END SOLUTION


@launcher
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    """x [..., width], weight and bias [width] -> [..., width]"""
    rows, out = as_rows(x), x.new_empty(x.shape)
    layer_norm_kernel[(len(rows),)](rows, weight, bias, as_rows(out), eps, BLOCK=block_for(x.shape[-1]))
    return out
