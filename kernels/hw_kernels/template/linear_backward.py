"""Linear's backward pass, for y = x · weightᵀ · scale, with x [M, K] and weight [N, K].

    dx = dy · weight · scale        dweight = dyᵀ · x · scale

Each gradient is a matrix product. dx adds up along N, and dweight adds up along M, the tokens. One program owns each
tile of a gradient, so no atomics are needed. dyᵀ needs no copy, because a program can load any tile by its strides.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check linear_backward`. If you are stuck, add --hint or --debug.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, launcher, tiles


@triton.jit
def dx_kernel(
    dy_ptr, weight_ptr, dx_ptr, dy_stride, weight_stride, M, N, K, scale,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    # TODO: program (i, j) owns one [BLOCK_M, BLOCK_K] tile of dx. Add up the results of `tl.dot` along N in fp32.
    raise NotImplementedError("TODO: put your code in place of this line")


@triton.jit
def dweight_kernel(
    dy_ptr, x_ptr, dweight_ptr, dy_stride, x_stride, M, N, K, scale,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    # TODO: program (i, j) owns one [BLOCK_N, BLOCK_K] tile of dweight, and loops along M. Load each tile of dy as
    # [BLOCK_N, BLOCK_M], which is already transposed.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def linear_backward(dy: Tensor, x: Tensor, weight: Tensor, scale: float = 1.0) -> tuple[Tensor, Tensor]:
    """dy [..., N], x [..., K], weight [N, K] -> dx [..., K], dweight [N, K]"""
    dy_rows, x_rows = as_rows(dy), as_rows(x)
    M, (N, K) = len(x_rows), weight.shape
    dx, dweight = x.new_empty(x.shape), weight.new_empty(N, K)

    grid = lambda meta: (triton.cdiv(M, meta["BLOCK_M"]), triton.cdiv(K, meta["BLOCK_K"]))
    block = tiles(x, BLOCK_M=(M, 64), BLOCK_N=(N, 32), BLOCK_K=(K, 64))
    dx_kernel[grid](dy_rows, weight, dx, dy_rows.stride(0), weight.stride(0), M, N, K, scale, **block)

    grid = lambda meta: (triton.cdiv(N, meta["BLOCK_N"]), triton.cdiv(K, meta["BLOCK_K"]))
    block = tiles(x, BLOCK_M=(M, 32), BLOCK_N=(N, 64), BLOCK_K=(K, 64))
    dweight_kernel[grid](dy_rows, x_rows, dweight, dy_rows.stride(0), x_rows.stride(0), M, N, K, scale, **block)
    return dx, dweight
