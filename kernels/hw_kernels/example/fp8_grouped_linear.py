"""Grouped GEMM in fp8: multiply the counts[e] rows that begin at row starts[e] by expert e's scaled matrix.

The experts hold nearly all of a model's bytes, and this kernel halves those bytes. It has the grid of `grouped_linear`
and the inner loop of `fp8_linear`. The scales of x are indexed by row, and the scales of the weight by expert. Rows
that belong to no group may hold any value, in x, in the scales of x and in the output.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, rows_per_scale, tiles

DEPTH = tl.constexpr(128)


@triton.jit
def fp8_grouped_linear_kernel(
    x_ptr, x_scales_ptr, weight_ptr, weight_scales_ptr, starts_ptr, counts_ptr, out_ptr,
    x_stride, x_scales_stride, weight_strides, weight_scales_strides, N, K,
    ROWS: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
):  # fmt: skip
    # SOLUTION: program (j, expert) owns BLOCK_N columns of all the rows of that expert. ROWS rows of a weight share a
    # scale, and each expert has its own scales. `x_scales_ptr` may be None.
    expert = tl.program_id(1).to(tl.int64)
    first = tl.load(starts_ptr + expert)
    end = first + tl.load(counts_ptr + expert)
    n = tl.program_id(0).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    w_ptrs = weight_ptr + expert * weight_strides[0] + n * weight_strides[1]
    w_scale_ptrs = weight_scales_ptr + expert * weight_scales_strides[0] + n // ROWS * weight_scales_strides[1]

    for row in range(first, end, BLOCK_M):
        m = row + tl.arange(0, BLOCK_M)[:, None].to(tl.int64)
        acc = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
        for step in range(tl.cdiv(K, DEPTH)):
            k = step * DEPTH + tl.arange(0, DEPTH)
            x = tl.load(x_ptr + m * x_stride + k[None, :], mask=(m < end) & (k[None, :] < K), other=0.0)
            w = tl.load(w_ptrs + k[:, None], mask=(n < N) & (k[:, None] < K), other=0.0)
            scales = tl.load(w_scale_ptrs + step, mask=n < N, other=0.0)
            if x_scales_ptr is not None:
                scales *= tl.load(x_scales_ptr + m * x_scales_stride + step, mask=m < end, other=0.0)
            acc += tl.dot(x, w.to(x.dtype)) * scales
        tl.store(out_ptr + m * N + n, acc, mask=(m < end) & (n < N))
    # END SOLUTION


@launcher
def fp8_grouped_linear(
    x: Tensor,
    x_scales: Tensor | None,
    weight: Tensor,
    weight_scales: Tensor,
    starts: Tensor,
    counts: Tensor,
    out_dtype: torch.dtype,
) -> Tensor:
    """x [M, K], x_scales [M, steps], weight [experts, N, K], weight_scales [experts, ⌈N / rows⌉, steps] -> [M, N]"""
    M, (experts, N, K) = len(x), weight.shape
    out = x.new_empty(M, N, dtype=out_dtype)
    grid = lambda meta: (triton.cdiv(N, meta["BLOCK_N"]), experts)
    fp8_grouped_linear_kernel[grid](
        x, x_scales, weight, weight_scales, starts, counts, out,
        x.stride(0), 0 if x_scales is None else x_scales.stride(0), weight.stride(), weight_scales.stride(),
        N, K, rows_per_scale(weight, weight_scales), **tiles(x, BLOCK_M=(M // experts, 32), BLOCK_N=(N, 64)),
    )  # fmt: skip
    return out
