"""rms_norm(x, gain) · weightᵀ · scale in one kernel.

The norm divides a whole row by one number, and this division gives the same result before or after the matmul. So the
kernel sums the squares of the tiles that it already loads for the matmul, and the normalised x is never written.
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
    # SOLUTION: begin with your `linear`. The gain differs along K, so apply it inside the loop. Divide by the row's
    # root mean square after the loop. Both operands of `tl.dot` must have the weight's type.
    m = tl.program_id(0).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    n = tl.program_id(1).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    acc = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
    squares = tl.zeros([BLOCK_M], tl.float32)
    for start in range(0, K, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        x = tl.load(x_ptr + m * x_stride + k[None, :], mask=(m < M) & (k[None, :] < K), other=0.0).to(tl.float32)
        w = tl.load(weight_ptr + n * weight_stride + k[:, None], mask=(n < N) & (k[:, None] < K), other=0.0)
        gain = tl.load(gain_ptr + k, mask=k < K, other=0.0)
        squares += tl.sum(x * x, axis=1)
        acc = tl.dot((x * gain[None, :]).to(w.dtype), w, acc)
    y = acc * tl.rsqrt(squares / K + eps)[:, None] * scale
    tl.store(out_ptr + m * N + n, y, mask=(m < M) & (n < N))
    # END SOLUTION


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
