"""Grouped GEMM with weights in four bits: multiply the counts[e] rows that begin at row starts[e] by expert e's matrix.

It has the grid of `grouped_linear` and the inner loop of `int4_linear`. Rows that belong to no group may hold any
value, in x and in the output.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check int4_grouped_linear`. If you are stuck, add --hint or --debug.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def int4_grouped_linear_kernel(
    x_ptr, words_ptr, scales_ptr, starts_ptr, counts_ptr, out_ptr, x_stride, words_strides, scales_strides, N, K,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    # TODO: program (j, expert) owns BLOCK_N columns of all the rows of that expert. Each expert has its own words and
    # its own scales.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def int4_grouped_linear(x: Tensor, words: Tensor, scales: Tensor, starts: Tensor, counts: Tensor) -> Tensor:
    """x [rows, K], words [experts, N, ⌈K / 8⌉], scales [experts, N, ⌈K / 32⌉], starts, counts [experts] -> [rows, N]"""
    (rows, K), (experts, N, _) = x.shape, words.shape
    out = x.new_empty(rows, N)
    grid = lambda meta: (triton.cdiv(N, meta["BLOCK_N"]), experts)
    int4_grouped_linear_kernel[grid](
        x, words, scales, starts, counts, out, x.stride(0), words.stride(), scales.stride(), N, K,
        **tiles(x, BLOCK_M=(rows // experts, 32), BLOCK_N=(N, 64), BLOCK_K=(K, 32)),
    )  # fmt: skip
    return out
