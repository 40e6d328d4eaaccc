"""Grouped GEMM in fp8: multiply the counts[e] rows that begin at row starts[e] by expert e's scaled matrix.

The experts hold nearly all of a model's bytes, and this kernel halves those bytes. It has the grid of `grouped_linear`
and the inner loop of `fp8_linear`. The scales of x are indexed by row, and the scales of the weight by expert. Rows
that belong to no group may hold any value, in x, in the scales of x and in the output.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check fp8_grouped_linear`. If you are stuck, add --hint or --debug.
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
    # TODO: program (j, expert) owns BLOCK_N columns of all the rows of that expert. ROWS rows of a weight share a
    # scale, and each expert has its own scales. `x_scales_ptr` may be None.
    raise NotImplementedError("TODO: put your code in place of this line")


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
