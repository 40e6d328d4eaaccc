"""Linear, with one kernel for many rows and another kernel for one row.

With many rows, the tensor cores are the limit, and they are only busy if the tiles are large. With one row, each weight
is used once, so bandwidth is the limit. Then each program takes a few whole rows of the weight, so that there are
enough programs to keep the memory busy.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

from hw_kernels.cards import card_of
from hw_kernels.launch import as_rows, block_for, launcher, tiles, whole_rows


@triton.jit
def matmul_kernel(
    x_ptr, weight_ptr, bias_ptr, residual_ptr, out_ptr,
    x_stride, weight_stride, M, N, K, scale,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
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


@triton.jit
def matvec_kernel(
    x_ptr, weight_ptr, bias_ptr, residual_ptr, out_ptr, weight_stride, scale,
    N: tl.constexpr, K: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    n, k = tl.program_id(0).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N), tl.arange(0, BLOCK_K)[None, :]
    w = tl.load(weight_ptr + n[:, None] * weight_stride + k, mask=(n[:, None] < N) & (k < K), other=0.0)
    bias = 0.0 if bias_ptr is None else tl.load(bias_ptr + n, mask=n < N, other=0.0)
    if OVERLAP:  # the previous kernel may still be writing x and the residual, but it never writes the weights
        gdc_wait()
        gdc_launch_dependents()

    x = tl.load(x_ptr + k, mask=k < K, other=0.0).to(tl.float32)
    residual = 0.0 if residual_ptr is None else tl.load(residual_ptr + n, mask=n < N, other=0.0)
    tl.store(out_ptr + n, (tl.sum(w * x, axis=1) + bias) * scale + residual, mask=n < N)


def matmul_tiles(x: Tensor, M: int, N: int, K: int) -> dict[str, int]:
    """A step along K is counted in bytes, so that the tiles fit in shared memory in every dtype."""
    if M > 128:
        block = tiles(x, BLOCK_M=(M, 128), BLOCK_N=(N, 128), BLOCK_K=(K, 128 // x.itemsize))
        return block | {"num_warps": 8, "num_stages": 3}
    # With few rows, large tiles would leave most multiprocessors without a program.
    block = tiles(x, BLOCK_M=(M, min(block_for(M), 64)), BLOCK_N=(N, 32), BLOCK_K=(K, 256 // x.itemsize))
    return block | {"num_warps": 4, "num_stages": 4}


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
    if M == 1:
        block, overlap = whole_rows(weight, 2), card_of(x).dependent_launch
        matvec_kernel[(triton.cdiv(N, block["BLOCK_N"]),)](
            rows, weight, bias, residual, out, weight.stride(0), scale,
            N=N, K=K, OVERLAP=overlap, launch_pdl=overlap, **block,
        )  # fmt: skip
    else:
        block = matmul_tiles(x, M, N, K)
        matmul_kernel[(triton.cdiv(M, block["BLOCK_M"]), triton.cdiv(N, block["BLOCK_N"]))](
            rows, weight, bias, residual, out, rows.stride(0), weight.stride(0), M, N, K, scale, **block
        )
    return out
