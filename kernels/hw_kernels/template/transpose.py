"""Transpose: out[n, m] = x[m, n], for one matrix or a batch of them.

There is no arithmetic, so a copy's speed is the limit. But memory is fast only along a row, and a row of x is a column
of the output. A square tile has long rows both ways: it is read along x's, turned on the chip, and written along the
output's.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check transpose`; --hint and --debug help.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def transpose_kernel(x_ptr, out_ptr, batch_stride, row_stride, M, N, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    # TODO: program (i, j, matrix) moves one [BLOCK_M, BLOCK_N] tile. x has strides of its own; the output is
    # contiguous, and its rows are M long.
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
