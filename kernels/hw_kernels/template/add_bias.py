"""Add a bias: out[m, n] = x[m, n] + bias[n], the same vector for every row.

The matrix is cut into tiles, and the grid has the same two axes as the matrix. A program reads its part of the bias
once, and uses that part for all the rows of its tile.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check add_bias`. If you are stuck, add --hint or --debug.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def add_bias_kernel(x_ptr, bias_ptr, out_ptr, row_stride, M, N, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    # TODO: program (i, j) owns one [BLOCK_M, BLOCK_N] tile. The tile may extend past the last row and column.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def add_bias(x: Tensor, bias: Tensor) -> Tensor:
    """x [M, N], bias [N] -> [M, N]"""
    M, N = x.shape
    out = x.new_empty(M, N)
    block = tiles(x, BLOCK_M=(M, 32), BLOCK_N=(N, 128))
    # TODO: launch the kernel, with a program for every tile. `block` is a dict that holds BLOCK_M and BLOCK_N.
    raise NotImplementedError("TODO: put your code in place of this line")
    return out
