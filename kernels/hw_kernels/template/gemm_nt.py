"""GEMM as libraries define it: a · bᵀ + c, for a [M, K] and b [N, K]. "NT" says that only b is transposed.

c is a running sum, such as a gradient, and is often fp32 while a and b are bf16. So the accumulator starts from c, not
from zero. The product is then never rounded separately, and K = 0 gives c without a special case.

Programs start roughly in the order of their ids. If the tiles are numbered one band of rows at a time, programs that
run together work on nearby tiles. They need the same rows of a and b, and find those rows in the L2 cache.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check gemm_nt`. If you are stuck, add --hint or --debug.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def tile_in_band(program, rows, columns, BAND: tl.constexpr):
    """Return the (row, column) of a program's tile. Ids go down each column of a band, then on to the next band."""
    first_row = program // (BAND * columns) * BAND
    height = tl.minimum(BAND, rows - first_row)
    within = program % (BAND * columns)
    return first_row + within % height, within // height


@triton.jit
def gemm_nt_kernel(
    a_ptr, b_ptr, c_ptr, out_ptr,
    a_stride, b_stride, c_stride, M, N, K,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    i, j = tile_in_band(tl.program_id(0).to(tl.int64), tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N), BAND=8)
    # TODO: this program owns tile (i, j) of the output. `c_ptr` may be None, and c has its own stride. Keep everything
    # in fp32 until the store, which rounds to the output's type.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def gemm_nt(a: Tensor, b: Tensor, c: Tensor | None = None, out_dtype: torch.dtype | None = None) -> Tensor:
    """a [M, K], b [N, K], c [M, N] -> [M, N]

    The output has the type of c. Without c, its type is `out_dtype`, which defaults to the type of a.
    """
    (M, K), N = a.shape, len(b)
    out = a.new_empty(M, N, dtype=out_dtype if c is None else c.dtype)
    grid = lambda meta: (triton.cdiv(M, meta["BLOCK_M"]) * triton.cdiv(N, meta["BLOCK_N"]),)
    gemm_nt_kernel[grid](
        a, b, c, out, a.stride(0), b.stride(0), 0 if c is None else c.stride(0), M, N, K,
        num_warps=8, **tiles(a, BLOCK_M=(M, 128), BLOCK_N=(N, 128), BLOCK_K=(K, 128 // a.itemsize)),
    )  # fmt: skip
    return out
