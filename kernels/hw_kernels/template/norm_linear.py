"""rms_norm(x, gain) · weightᵀ · scale in one kernel.

The norm divides a whole row by one number, and this division gives the same result before or after the matmul. So the
kernel sums the squares of the tiles that it already loads for the matmul, and the normalised x is never written.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check norm_linear`. If you are stuck, add --hint or --debug.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, launcher, tiles


@triton.jit
def norm_linear_kernel(
    x_ptr, gain_ptr, weight_ptr, out_ptr,
    x_stride, weight_stride, M, N, K, eps, scale,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    # TODO: begin with your `linear`. The gain differs along K, so apply it inside the loop. Divide by the row's root
    # mean square after the loop. Both operands of `tl.dot` must have the weight's type.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def norm_linear(
    x: Tensor, gain: Tensor, eps: float, weight: Tensor, scale: float = 1.0, out_dtype: torch.dtype | None = None
) -> Tensor:
    """x [..., K], gain [K], weight [N, K] -> [..., N]"""
    rows = as_rows(x)
    (M, K), N = rows.shape, len(weight)
    out = x.new_empty(*x.shape[:-1], N, dtype=out_dtype)
    grid = lambda meta: (triton.cdiv(M, meta["BLOCK_M"]), triton.cdiv(N, meta["BLOCK_N"]))
    block = tiles(x, BLOCK_M=(M, 64), BLOCK_N=(N, 64), BLOCK_K=(K, 32))
    norm_linear_kernel[grid](rows, gain, weight, out, rows.stride(0), weight.stride(0), M, N, K, eps, scale, **block)
    return out
