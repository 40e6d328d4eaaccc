"""Vector add: out[i] = x[i] + y[i].

An array knows its own length, so there are no offsets and no mask. A load selects a tile by its number, and a store
ignores the elements past the end of the array.

Check your work with `hw check vector_add --kernels FOLDER`.
"""

import cuda.tile as ct
import torch
from torch import Tensor

from hw_kernels.cutile.runtime import TileKernel
from hw_kernels.launch import launcher, tiles


@TileKernel
def vector_add_kernel(x, y, out, BLOCK: ct.Constant[int]):
    # TODO: program `ct.bid(0)` owns the tile of that number. An index counts tiles, not elements.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def vector_add(x: Tensor, y: Tensor) -> Tensor:
    """x [count], y [count] -> [count]"""
    out, count = torch.empty_like(x), len(x)
    block = tiles(x, BLOCK=(count, 1024))
    vector_add_kernel[(ct.cdiv(count, block["BLOCK"]),)](x, y, out, **block)
    return out
