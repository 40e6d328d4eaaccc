"""RMSNorm: scale each row to unit root mean square, then by a learned gain.

    y = x / √(mean(x²) + eps) · weight

A row is one tile. The array carries its width and its stride, so neither is an argument. By default, the compiler loads
the row with Hopper's tensor memory accelerator (TMA), and reserves 255 registers per thread for a kernel that needs
about 50. `allow_tma=False` asks for plain loads and stores.
"""

import cuda.tile as ct
from torch import Tensor

from hw_kernels.cutile.runtime import ZERO, TileKernel
from hw_kernels.launch import as_rows, block_for, launcher


@TileKernel
def rms_norm_kernel(x, weight, out, eps, BLOCK: ct.Constant[int]):
    # SOLUTION: one program owns one row. Pad it with zeros, square in fp32, and divide by the array's width.
    row, width = ct.bid(0), x.shape[1]
    values = ct.load(x, (row, 0), (1, BLOCK), padding_mode=ZERO, allow_tma=False).astype(ct.float32)
    gain = ct.load(weight, (0,), (BLOCK,), allow_tma=False)
    mean_square = ct.sum(values * values) / width
    y = values * ct.rsqrt(mean_square + eps) * gain
    ct.store(out, (row, 0), y.astype(out.dtype), allow_tma=False)
    # END SOLUTION


@launcher
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    """x [..., width], weight [width] -> [..., width]"""
    rows, out = as_rows(x), x.new_empty(x.shape)
    rms_norm_kernel[(len(rows),)](rows, weight, as_rows(out), eps, BLOCK=block_for(x.shape[-1]))
    return out
