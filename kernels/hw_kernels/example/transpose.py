"""Transpose: out[n, m] = x[m, n], for one matrix or a batch of them.

There is no arithmetic, so the limit is the speed of a copy. But memory access is fast only along a row, and a row of x
is a column of the output. A square tile is long in both directions. So the kernel reads a tile along the rows of x,
transposes the tile on the chip, and writes it along the rows of the output.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def transpose_kernel(x_ptr, out_ptr, batch_stride, row_stride, M, N, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    # SOLUTION: program (i, j, matrix) copies one [BLOCK_M, BLOCK_N] tile. x has its own strides. The output is
    # contiguous, and each output row has M elements.
    matrix = tl.program_id(2).to(tl.int64)
    m = tl.program_id(0).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)
    n = tl.program_id(1).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)
    inside = (m[:, None] < M) & (n[None, :] < N)
    tile = tl.load(x_ptr + matrix * batch_stride + m[:, None] * row_stride + n[None, :], mask=inside)
    tl.store(out_ptr + (matrix * N + n[:, None]) * M + m[None, :], tl.trans(tile), mask=tl.trans(inside))
    # END SOLUTION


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
