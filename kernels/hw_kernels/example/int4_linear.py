"""Linear with a weight in four bits: (x · weightᵀ) · scale + residual.

Tensor cores cannot multiply these integers by x. So the kernel turns each tile of the weight back into numbers, in
registers. The arithmetic stays the same, but only 4.5 bits come from memory for each weight:

    weight[n, k] = (((words[n, k // 8] >> 4 · (k % 8)) & 15) − 8) · scales[n, k // 32]
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def int4_linear_kernel(
    x_ptr, words_ptr, scales_ptr, residual_ptr, out_ptr, x_stride, words_stride, scales_stride, M, N, K, scale,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    # SOLUTION: write your `linear`, but compute each tile of the weight from its words and its scales. `residual_ptr`
    # may be None. The residual has the same layout as the output.
    m = tl.program_id(0).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    n = tl.program_id(1).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    acc = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
    for start in range(0, K, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        x = tl.load(x_ptr + m * x_stride + k[None, :], mask=(m < M) & (k[None, :] < K), other=0.0)
        k = k[:, None]
        words = tl.load(words_ptr + n * words_stride + k // 8, mask=(n < N) & (k < K), other=0)
        scales = tl.load(scales_ptr + n * scales_stride + k // 32, mask=(n < N) & (k < K), other=0.0)
        integers = ((words >> 4 * (k % 8)) & 15) - 8
        acc = tl.dot(x, integers.to(x.dtype) * scales, acc)

    inside = (m < M) & (n < N)
    acc *= scale
    if residual_ptr is not None:
        acc += tl.load(residual_ptr + m * N + n, mask=inside, other=0.0)
    tl.store(out_ptr + m * N + n, acc, mask=inside)
    # END SOLUTION


@launcher
def int4_linear(
    x: Tensor,
    words: Tensor,
    scales: Tensor,
    residual: Tensor | None = None,
    scale: float = 1.0,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """x [M, K], words [N, ⌈K / 8⌉], scales [N, ⌈K / 32⌉], residual [M, N] -> [M, N]"""
    (M, K), N = x.shape, len(words)
    out = x.new_empty(M, N, dtype=out_dtype)
    residual = None if residual is None else residual.contiguous()
    grid = lambda meta: (triton.cdiv(M, meta["BLOCK_M"]), triton.cdiv(N, meta["BLOCK_N"]))
    int4_linear_kernel[grid](
        x, words, scales, residual, out, x.stride(0), words.stride(0), scales.stride(0), M, N, K, scale,
        **tiles(x, BLOCK_M=(M, 64), BLOCK_N=(N, 64), BLOCK_K=(K, 32)),
    )  # fmt: skip
    return out
