"""Grouped GEMM with weights in four bits: multiply the counts[e] rows that begin at row starts[e] by expert e's matrix.

It has the grid of `grouped_linear` and the inner loop of `int4_linear`. Rows that belong to no group may hold any
value, in x and in the output.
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
    # SOLUTION: program (j, expert) owns BLOCK_N columns of all the rows of that expert. Each expert has its own words
    # and its own scales.
    expert = tl.program_id(1).to(tl.int64)
    first = tl.load(starts_ptr + expert)
    end = first + tl.load(counts_ptr + expert)
    n = tl.program_id(0).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    word_ptrs = words_ptr + expert * words_strides[0] + n * words_strides[1]
    scale_ptrs = scales_ptr + expert * scales_strides[0] + n * scales_strides[1]

    for row in range(first, end, BLOCK_M):
        m = row + tl.arange(0, BLOCK_M)[:, None].to(tl.int64)
        acc = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
        for start in range(0, K, BLOCK_K):
            k = start + tl.arange(0, BLOCK_K)
            x = tl.load(x_ptr + m * x_stride + k[None, :], mask=(m < end) & (k[None, :] < K), other=0.0)
            k = k[:, None]
            words = tl.load(word_ptrs + k // 8, mask=(n < N) & (k < K), other=0)
            scales = tl.load(scale_ptrs + k // 32, mask=(n < N) & (k < K), other=0.0)
            integers = ((words >> 4 * (k % 8)) & 15) - 8
            acc = tl.dot(x, integers.to(x.dtype) * scales, acc)
        tl.store(out_ptr + m * N + n, acc, mask=(m < end) & (n < N))
    # END SOLUTION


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
