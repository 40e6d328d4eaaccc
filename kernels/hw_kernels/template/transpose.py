"""Transpose: out[n, m] = x[m, n], for one matrix or a batch of them.

There is no arithmetic, so the limit is the speed of a copy. But memory access is fast only along a row, and a row of x
is a column of the output. A square tile is long in both directions. So the kernel reads a tile along the rows of x,
transposes the tile on the chip, and writes it along the rows of the output.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check transpose`. If you are stuck, add --hint or --debug.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def transpose_kernel(x_ptr, out_ptr, batch_stride, row_stride, M, N, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    # TODO: program (i, j, matrix) copies one [BLOCK_M, BLOCK_N] tile. x has its own strides. The output is contiguous,
    # and each output row has M elements.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def transpose(x: Tensor) -> Tensor:
    """x [M, N] or [batch, M, N] -> [N, M] or [batch, N, M]"""
    matrices = x[None] if x.ndim == 2 else x
    batch, M, N = matrices.shape
    out = x.new_empty(x.mT.shape)
    grid = lambda meta: (triton.cdiv(M, meta["BLOCK_M"]), triton.cdiv(N, meta["BLOCK_N"]), batch)
    block = tiles(x, BLOCK_M=(M, 64), BLOCK_N=(N, 64))
    transpose_kernel[grid](matrices, out, matrices.stride(0), matrices.stride(1), M, N, **block)
    return out
