"""rms_norm(x, gain) · weightᵀ · scale in one kernel.

The norm divides a whole row by one number, and that can as well be done after the product as before it. So the
matmul sums the squares of the tiles that it loads anyway, and the normalised x is never written.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check norm_linear`; --hint and --debug help.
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
    # TODO: begin with your `linear`. The gain differs along K, so it cannot wait for the end; the row's root mean
    # square can. Both operands of `tl.dot` must have the weight's type.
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
