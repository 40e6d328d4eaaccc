"""gelu(x · weightᵀ + bias) in one kernel.

As separate kernels, the two ops write the [M, N] product, read it back and write it again. This kernel applies GELU in
the matmul's epilogue, while the tile is still in registers. That saves two of the three memory transfers, and a launch.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check linear_gelu`. If you are stuck, add --hint or --debug.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, launcher, tiles


@triton.jit
def linear_gelu_kernel(
    x_ptr, weight_ptr, bias_ptr, out_ptr,
    x_stride, weight_stride, M, N, K,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    # TODO: begin with your `linear`. Apply the activation after the sum is complete. `bias_ptr` may be None.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def linear_gelu(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """x [..., K], weight [N, K], bias [N] -> [..., N]"""
    rows = as_rows(x)
    (M, K), N = rows.shape, len(weight)
    out = x.new_empty(*x.shape[:-1], N)
    grid = lambda meta: (triton.cdiv(M, meta["BLOCK_M"]), triton.cdiv(N, meta["BLOCK_N"]))
    block = tiles(x, BLOCK_M=(M, 64), BLOCK_N=(N, 64), BLOCK_K=(K, 32))
    linear_gelu_kernel[grid](rows, weight, bias, out, rows.stride(0), weight.stride(0), M, N, K, **block)
    return out
