"""Add a bias: out[m, n] = x[m, n] + bias[n], the same vector for every row.

The matrix is cut into tiles, and the grid has the same two axes as the matrix. A program reads its piece of the bias
once, and uses it for all the rows of its tile.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check add_bias`; --hint and --debug help.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def add_bias_kernel(x_ptr, bias_ptr, out_ptr, row_stride, M, N, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    # TODO: program (i, j) owns one [BLOCK_M, BLOCK_N] tile, which may hang over both edges of the matrix.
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
