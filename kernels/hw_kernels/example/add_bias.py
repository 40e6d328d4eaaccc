"""Add a bias: out[m, n] = x[m, n] + bias[n], the same vector for every row.

The matrix is cut into tiles, and the grid has the same two axes as the matrix. A program reads its part of the bias
once, and uses that part for all the rows of its tile.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def add_bias_kernel(x_ptr, bias_ptr, out_ptr, row_stride, M, N, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    # SOLUTION: program (i, j) owns one [BLOCK_M, BLOCK_N] tile. The tile may extend past the last row and column.
    m = tl.program_id(0).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)
    n = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    inside = (m[:, None] < M) & (n[None, :] < N)
    tile = tl.load(x_ptr + m[:, None] * row_stride + n[None, :], mask=inside)
    bias = tl.load(bias_ptr + n, mask=n < N)
    tl.store(out_ptr + m[:, None] * N + n[None, :], tile + bias[None, :], mask=inside)
    # END SOLUTION


@launcher
def add_bias(x: Tensor, bias: Tensor) -> Tensor:
    """x [M, N], bias [N] -> [M, N]"""
    M, N = x.shape
    out = x.new_empty(M, N)
    block = tiles(x, BLOCK_M=(M, 32), BLOCK_N=(N, 128))
    # SOLUTION: launch the kernel, with a program for every tile. `block` is a dict that holds BLOCK_M and BLOCK_N.
    grid = triton.cdiv(M, block["BLOCK_M"]), triton.cdiv(N, block["BLOCK_N"])
    add_bias_kernel[grid](x, bias, out, x.stride(0), M, N, **block)
    # END SOLUTION
    return out
