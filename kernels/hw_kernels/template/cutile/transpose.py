"""Transpose: out[n, m] = x[m, n], for one matrix or a batch of them.

Tile (j, i) of the output is the transpose of tile (i, j) of x. The compiler decides how to transpose the tile so that
both the read and the write run along rows.

Check your work with `hw check transpose --kernels FOLDER`.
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
