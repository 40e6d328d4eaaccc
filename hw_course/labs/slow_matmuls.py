"""The two lowest rungs of the matmul ladder. Both compute x · weightᵀ, for x [M, K] and weight [N, K]."""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import tiles

TILE = 64


@triton.jit
def naive_kernel(x_ptr, weight_ptr, out_ptr, N, K, BLOCK_K: tl.constexpr):
    """One program for each output. Whatever it loads, it uses once."""
    m, n = tl.program_id(0) // N, tl.program_id(0) % N
    acc = tl.zeros([BLOCK_K], tl.float32)
    for start in range(0, K, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        x = tl.load(x_ptr + m * K + k, mask=k < K, other=0.0)
        w = tl.load(weight_ptr + n * K + k, mask=k < K, other=0.0)
        acc += x.to(tl.float32) * w.to(tl.float32)
    tl.store(out_ptr + m * N + n, tl.sum(acc))


@triton.jit
def tiled_kernel(
    x_ptr, weight_ptr, out_ptr, M, N, K, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr
):
    """One program for each tile. Asked for exact fp32, `tl.dot` cannot use the tensor cores."""
    m = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    n = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    acc = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
    for start in range(0, K, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        x = tl.load(x_ptr + m * K + k[None, :], mask=(m < M) & (k[None, :] < K), other=0.0)
        w = tl.load(weight_ptr + n * K + k[:, None], mask=(n < N) & (k[:, None] < K), other=0.0)
        acc = tl.dot(x.to(tl.float32), w.to(tl.float32), acc, input_precision="ieee")
    tl.store(out_ptr + m * N + n, acc, mask=(m < M) & (n < N))


def naive(x: Tensor, weight: Tensor, *unused: Any) -> Tensor:
    (M, K), N = x.shape, len(weight)
    out = x.new_empty(M, N)
    naive_kernel[(M * N,)](x, weight, out, N, K, **tiles(x, BLOCK_K=(K, 1024)))
    return out


def tiled(x: Tensor, weight: Tensor, *unused: Any) -> Tensor:
    (M, K), N = x.shape, len(weight)
    out = x.new_empty(M, N)
    grid = lambda meta: (triton.cdiv(M, meta["BLOCK_M"]), triton.cdiv(N, meta["BLOCK_N"]))
    tiled_kernel[grid](x, weight, out, M, N, K, **tiles(x, BLOCK_M=(M, TILE), BLOCK_N=(N, TILE), BLOCK_K=(K, 16)))
    return out
