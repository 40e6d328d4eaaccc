"""Linear: (x · weightᵀ + bias) · scale + residual, for x [M, K] and weight [N, K].

A program owns one tile of the output, and loops along K. Each loaded element is used for a whole row or column of the
tile, so the 2·M·N·K operations need few bytes from memory. The bias and the residual are added while the tile is still
in registers.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, launcher, tiles


@triton.jit
def linear_kernel(
    x_ptr, weight_ptr, bias_ptr, residual_ptr, out_ptr,
    x_stride, weight_stride, M, N, K, scale,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    # SOLUTION: program (i, j) owns one [BLOCK_M, BLOCK_N] tile. Add up the results of `tl.dot` along K in fp32. M, N
    # and K need not be multiples of their block sizes. `bias_ptr` and `residual_ptr` may be None. The residual has the
    # same layout as the output.
    m = tl.program_id(0).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    n = tl.program_id(1).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    acc = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
    for start in range(0, K, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        x = tl.load(x_ptr + m * x_stride + k[None, :], mask=(m < M) & (k[None, :] < K), other=0.0)
        w = tl.load(weight_ptr + n * weight_stride + k[:, None], mask=(n < N) & (k[:, None] < K), other=0.0)
        acc = tl.dot(x, w, acc)

    inside = (m < M) & (n < N)
    if bias_ptr is not None:
        acc += tl.load(bias_ptr + n, mask=n < N, other=0.0)
    acc *= scale
    if residual_ptr is not None:
        acc += tl.load(residual_ptr + m * N + n, mask=inside, other=0.0)
    tl.store(out_ptr + m * N + n, acc, mask=inside)
    # END SOLUTION


@launcher
def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    scale: float = 1.0,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """x [..., K], weight [N, K], bias [N], residual [..., N] -> [..., N]"""
    rows = as_rows(x)
    (M, K), N = rows.shape, len(weight)
    out = x.new_empty(*x.shape[:-1], N, dtype=out_dtype)
    residual = None if residual is None else residual.contiguous()
    grid = lambda meta: (triton.cdiv(M, meta["BLOCK_M"]), triton.cdiv(N, meta["BLOCK_N"]))
    block = tiles(x, BLOCK_M=(M, 64), BLOCK_N=(N, 64), BLOCK_K=(K, 32))
    linear_kernel[grid](rows, weight, bias, residual, out, rows.stride(0), weight.stride(0), M, N, K, scale, **block)
    return out
