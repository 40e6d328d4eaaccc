"""SwiGLU: silu(gate) · up, where silu(g) = g / (1 + exp(−g)), and each row of the input is [gate | up].

A tile starts at a multiple of its size, but `up` may start at any column. So the launcher passes the two halves as two
arrays. Both arrays are views, so nothing is copied.
"""

import cuda.tile as ct
from torch import Tensor

from hw_kernels.cutile.runtime import TileKernel
from hw_kernels.launch import as_rows, launcher, tiles


@TileKernel
def swiglu_kernel(gates, ups, out, BLOCK: ct.Constant[int]):
    # SOLUTION: program (row, j) owns tile j of one row, at the same index in all three arrays. Work in fp32.
    index = (ct.bid(0), ct.bid(1))
    gate = ct.load(gates, index, (1, BLOCK)).astype(ct.float32)
    up = ct.load(ups, index, (1, BLOCK)).astype(ct.float32)
    ct.store(out, index, (gate / (1 + ct.exp(-gate)) * up).astype(out.dtype))
    # END SOLUTION


@launcher
def swiglu(x: Tensor) -> Tensor:
    """x [..., 2 × width] -> [..., width]"""
    gates, ups = as_rows(x).chunk(2, dim=1)
    rows, width = gates.shape
    out = x.new_empty(*x.shape[:-1], width)
    block = tiles(x, BLOCK=(width, 1024))
    swiglu_kernel[(rows, ct.cdiv(width, block["BLOCK"]))](gates, ups, as_rows(out), **block)
    return out
