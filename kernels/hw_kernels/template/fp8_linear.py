"""Linear in fp8: (x · weightᵀ) · scale + residual, where x [M, K] and weight [N, K] come with scales.

Tensor cores multiply fp8 at twice the rate of bf16, but they do not apply scales. One scale covers 128 elements along
K, so it can be factored out of those 128 terms of the sum, and no more:

    out[m, n] = Σ over steps s of  x_scales[m, s] · weight_scales[n // rows, s] · (128 products of raw values)

If `x_scales` is None, x is not in fp8. The weight is then converted to the type of x in registers, so fp8 saves only
memory traffic.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check fp8_linear`. If you are stuck, add --hint or --debug.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, rows_per_scale, tiles

DEPTH = tl.constexpr(128)


@triton.jit
def fp8_linear_kernel(
    x_ptr, x_scales_ptr, weight_ptr, weight_scales_ptr, residual_ptr, out_ptr,
    x_stride, x_scales_stride, weight_stride, weight_scales_stride, M, N, K, scale,
    ROWS: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
):  # fmt: skip
    # TODO: write your `linear` with steps of DEPTH along K. Scale each step's product before you add it to the sum.
    # ROWS rows of the weight share a scale. `x_scales_ptr` and `residual_ptr` may be None. The residual has the same
    # layout as the output.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def fp8_linear(
    x: Tensor,
    x_scales: Tensor | None,
    weight: Tensor,
    weight_scales: Tensor,
    out_dtype: torch.dtype,
    residual: Tensor | None = None,
    scale: float = 1.0,
) -> Tensor:
    """x [M, K], x_scales [M, steps], weight [N, K], weight_scales [⌈N / rows⌉, steps], residual [M, N] -> [M, N]"""
    (M, K), N = x.shape, len(weight)
    out = x.new_empty(M, N, dtype=out_dtype)
    residual = None if residual is None else residual.contiguous()
    grid = lambda meta: (triton.cdiv(M, meta["BLOCK_M"]), triton.cdiv(N, meta["BLOCK_N"]))
    fp8_linear_kernel[grid](
        x, x_scales, weight, weight_scales, residual, out,
        x.stride(0), 0 if x_scales is None else x_scales.stride(0), weight.stride(0), weight_scales.stride(0),
        M, N, K, scale, rows_per_scale(weight, weight_scales), **tiles(x, BLOCK_M=(M, 64), BLOCK_N=(N, 64)),
    )  # fmt: skip
    return out
