"""gelu(x · weightᵀ + bias) in one kernel.

As separate kernels, the two ops write the [M, N] product, read it back and write it again. This kernel applies GELU in
the matmul's epilogue, while the tile is still in registers. That saves two of the three memory transfers, and a launch.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, launcher, tiles


@triton.jit
def linear_gelu_kernel(
    x_ptr, weight_ptr, bias_ptr, out_ptr,
    x_stride, weight_stride, M, N, K,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    # SOLUTION: begin with your `linear`. Apply the activation after the sum is complete. `bias_ptr` may be None.
    m = tl.program_id(0).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    n = tl.program_id(1).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    acc = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
    for start in range(0, K, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        x = tl.load(x_ptr + m * x_stride + k[None, :], mask=(m < M) & (k[None, :] < K), other=0.0)
        w = tl.load(weight_ptr + n * weight_stride + k[:, None], mask=(n < N) & (k[:, None] < K), other=0.0)
        acc = tl.dot(x, w, acc)

    if bias_ptr is not None:
        acc += tl.load(bias_ptr + n, mask=n < N, other=0.0)
    y = acc * 0.5 * (1 + tl.erf(acc * 0.7071067811865476))
    tl.store(out_ptr + m * N + n, y, mask=(m < M) & (n < N))
    # END SOLUTION


@launcher
def linear_gelu(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """x [..., K], weight [N, K], bias [N] -> [..., N]"""
    rows = as_rows(x)
    (M, K), N = rows.shape, len(weight)
    out = x.new_empty(*x.shape[:-1], N)
    grid = lambda meta: (triton.cdiv(M, meta["BLOCK_M"]), triton.cdiv(N, meta["BLOCK_N"]))
    block = tiles(x, BLOCK_M=(M, 64), BLOCK_N=(N, 64), BLOCK_K=(K, 32))
    linear_gelu_kernel[grid](rows, weight, bias, out, rows.stride(0), weight.stride(0), M, N, K, **block)
    return out
