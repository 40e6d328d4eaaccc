"""RMSNorm: scale each row to unit root mean square, then by a learned gain.

    y = x / √(mean(x²) + eps) · weight

A row is one tile. The array carries its width and its stride, so neither is an argument. By default, the compiler loads
the row with Hopper's tensor memory accelerator (TMA), and reserves 255 registers per thread for a kernel that needs
about 50. `allow_tma=False` asks for plain loads and stores.

Check your work with `hw check rms_norm --kernels FOLDER`.
"""

import cuda.tile as ct
from torch import Tensor

from hw_kernels.cutile.runtime import ZERO, TileKernel
from hw_kernels.launch import as_rows, block_for, launcher


@TileKernel
def rms_norm_kernel(x, weight, out, eps, BLOCK: ct.Constant[int]):
    # TODO: one program owns one row. Pad it with zeros, square in fp32, and divide by the array's width.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    """x [..., width], weight [width] -> [..., width]"""
    rows, out = as_rows(x), x.new_empty(x.shape)
    rms_norm_kernel[(len(rows),)](rows, weight, as_rows(out), eps, BLOCK=block_for(x.shape[-1]))
    return out
