"""swiglu(x · weightᵀ) in one kernel. The weight's first N rows compute the gate, and its last N rows compute `up`.

An output needs one column from each half, so a program computes two tiles from the same tile of x. The [M, 2·N]
product is never written.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check linear_swiglu`. If you are stuck, add --hint or --debug.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, launcher, tiles


@triton.jit
def linear_swiglu_kernel(
    x_ptr, weight_ptr, out_ptr,
    x_stride, weight_stride, M, N, K,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    # TODO: program (i, j) owns one tile of the output. Keep two accumulators, and load x once for both.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def linear_swiglu(x: Tensor, weight: Tensor) -> Tensor:
    """x [..., K], weight [2 × N, K] -> [..., N]"""
    rows = as_rows(x)
    (M, K), N = rows.shape, len(weight) // 2
    out = x.new_empty(*x.shape[:-1], N)
    grid = lambda meta: (triton.cdiv(M, meta["BLOCK_M"]), triton.cdiv(N, meta["BLOCK_N"]))
    block = tiles(x, BLOCK_M=(M, 64), BLOCK_N=(N, 64), BLOCK_K=(K, 32))
    linear_swiglu_kernel[grid](rows, weight, out, rows.stride(0), weight.stride(0), M, N, K, **block)
    return out
