"""Linear: (x · weightᵀ + bias) · scale + residual, for x [M, K] and weight [N, K].

A program owns one tile of the output, and loops along K. Each loaded element is used for a whole row or column of the
tile, so the 2·M·N·K operations need few bytes from memory. The bias and the residual are added while the tile is still
in registers.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check linear`. If you are stuck, add --hint or --debug.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, launcher, tiles


@triton.jit
def linear_kernel(
    x_ptr, weight_ptr, bias_ptr, residual_ptr, out_ptr,
    x_stride, weight_stride, M, N, K, scale,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    # TODO: program (i, j) owns one [BLOCK_M, BLOCK_N] tile. Add up the results of `tl.dot` along K in fp32. M, N and K
    # need not be multiples of their block sizes. `bias_ptr` and `residual_ptr` may be None. The residual has the same
    # layout as the output.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    scale: float = 1.0,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """x [..., K], weight [N, K], bias [N], residual [..., N] -> [..., N]"""
    rows = as_rows(x)
    (M, K), N = rows.shape, len(weight)
    out = x.new_empty(*x.shape[:-1], N, dtype=out_dtype)
    residual = None if residual is None else residual.contiguous()
    grid = lambda meta: (triton.cdiv(M, meta["BLOCK_M"]), triton.cdiv(N, meta["BLOCK_N"]))
    block = tiles(x, BLOCK_M=(M, 64), BLOCK_N=(N, 64), BLOCK_K=(K, 32))
    linear_kernel[grid](rows, weight, bias, residual, out, rows.stride(0), weight.stride(0), M, N, K, scale, **block)
    return out
