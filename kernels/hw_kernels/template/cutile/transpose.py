"""Transpose: out[n, m] = x[m, n], for one matrix or a batch of them.

Tile (i, j) of x, turned, is tile (j, i) of the output. How it is turned, so that both the read and the write run
along rows, is the compiler's business.

Check it with `hw check transpose --kernels FOLDER`.
"""

import cuda.tile as ct
from torch import Tensor

from hw_kernels.cutile.runtime import TileKernel
from hw_kernels.launch import launcher, tiles


@TileKernel
def transpose_kernel(x, out, BLOCK_M: ct.Constant[int], BLOCK_N: ct.Constant[int]):
    # TODO: program (i, j, matrix) moves one tile. A tile has as many axes as its array, so here it has three.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def transpose(x: Tensor) -> Tensor:
    """x [M, N] or [batch, M, N] -> [N, M] or [batch, N, M]"""
    matrices = x[None] if x.ndim == 2 else x
    batch, M, N = matrices.shape
    out = x.new_empty(x.mT.shape)
    block = tiles(x, BLOCK_M=(M, 64), BLOCK_N=(N, 64))
    grid = (ct.cdiv(M, block["BLOCK_M"]), ct.cdiv(N, block["BLOCK_N"]), batch)
    transpose_kernel[grid](matrices, out.view(batch, N, M), **block)
    return out
