"""swiglu(x · weightᵀ) in one kernel. The weight's first N rows compute the gate, and its last N rows compute `up`.

An output needs one column from each half, so a program computes two tiles from the same tile of x. The [M, 2·N]
product is never written.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, launcher, tiles


@triton.jit
def linear_swiglu_kernel(
    x_ptr, weight_ptr, out_ptr,
    x_stride, weight_stride, M, N, K,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    # SOLUTION: program (i, j) owns one tile of the output. Keep two accumulators, and load x once for both.
    m = tl.program_id(0).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    n = tl.program_id(1).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    gate = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
    up = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
    for start in range(0, K, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        x = tl.load(x_ptr + m * x_stride + k[None, :], mask=(m < M) & (k[None, :] < K), other=0.0)
        w_ptrs, w_inside = weight_ptr + k[:, None], (n < N) & (k[:, None] < K)
        gate = tl.dot(x, tl.load(w_ptrs + n * weight_stride, mask=w_inside, other=0.0), gate)
        up = tl.dot(x, tl.load(w_ptrs + (N + n) * weight_stride, mask=w_inside, other=0.0), up)
    tl.store(out_ptr + m * N + n, gate * tl.sigmoid(gate) * up, mask=(m < M) & (n < N))
    # END SOLUTION


@launcher
def linear_swiglu(x: Tensor, weight: Tensor) -> Tensor:
    """x [..., K], weight [2 × N, K] -> [..., N]"""
    rows = as_rows(x)
    (M, K), N = rows.shape, len(weight) // 2
    out = x.new_empty(*x.shape[:-1], N)
    grid = lambda meta: (triton.cdiv(M, meta["BLOCK_M"]), triton.cdiv(N, meta["BLOCK_N"]))
    block = tiles(x, BLOCK_M=(M, 64), BLOCK_N=(N, 64), BLOCK_K=(K, 32))
    linear_swiglu_kernel[grid](rows, weight, out, rows.stride(0), weight.stride(0), M, N, K, **block)
    return out
