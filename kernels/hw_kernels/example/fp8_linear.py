"""Linear in fp8: (x · weightᵀ) · scale + residual, where x [M, K] and weight [N, K] come with scales.

Tensor cores multiply fp8 at twice the rate of bf16, but they do not apply scales. One scale covers 128 elements along
K, so it can be factored out of those 128 terms of the sum, and no more:

    out[m, n] = Σ over steps s of  x_scales[m, s] · weight_scales[n // rows, s] · (128 products of raw values)

If `x_scales` is None, x is not in fp8. The weight is then converted to the type of x in registers, so fp8 saves only
memory traffic.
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
    # SOLUTION: write your `linear` with steps of DEPTH along K. Scale each step's product before you add it to the sum.
    # ROWS rows of the weight share a scale. `x_scales_ptr` and `residual_ptr` may be None. The residual has the same
    # layout as the output.
    m = tl.program_id(0).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    n = tl.program_id(1).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    acc = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
    for step in range(tl.cdiv(K, DEPTH)):
        k = step * DEPTH + tl.arange(0, DEPTH)
        x = tl.load(x_ptr + m * x_stride + k[None, :], mask=(m < M) & (k[None, :] < K), other=0.0)
        w = tl.load(weight_ptr + n * weight_stride + k[:, None], mask=(n < N) & (k[:, None] < K), other=0.0)
        scales = tl.load(weight_scales_ptr + n // ROWS * weight_scales_stride + step, mask=n < N, other=0.0)
        if x_scales_ptr is not None:
            scales *= tl.load(x_scales_ptr + m * x_scales_stride + step, mask=m < M, other=0.0)
        acc += tl.dot(x, w.to(x.dtype)) * scales

    inside = (m < M) & (n < N)
    acc *= scale
    if residual_ptr is not None:
        acc += tl.load(residual_ptr + m * N + n, mask=inside, other=0.0)
    tl.store(out_ptr + m * N + n, acc, mask=inside)
    # END SOLUTION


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
