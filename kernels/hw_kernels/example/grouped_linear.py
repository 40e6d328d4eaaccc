"""Grouped GEMM: multiply the counts[e] rows that begin at row starts[e] by expert e's matrix.

The counts are on the device, and the host would have to wait to read them. So the grid cannot depend on the counts.
Each program loads its own count, and an expert with no tokens reads none of its weights. Rows that belong to no group
may hold any value, in x and in the output.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def grouped_linear_kernel(
    x_ptr, weight_ptr, starts_ptr, counts_ptr, out_ptr,
    x_stride, weight_strides, N, K,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    # SOLUTION: program (j, expert) owns BLOCK_N columns of all the rows of that expert. Put a loop over those rows
    # around your matmul. Do not write past the expert's last row: the next row may belong to another expert.
    expert = tl.program_id(1).to(tl.int64)
    first = tl.load(starts_ptr + expert)
    end = first + tl.load(counts_ptr + expert)
    n = tl.program_id(0).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    w_ptrs = weight_ptr + expert * weight_strides[0] + n * weight_strides[1]

    for row in range(first, end, BLOCK_M):
        m = row + tl.arange(0, BLOCK_M)[:, None].to(tl.int64)
        acc = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
        for start in range(0, K, BLOCK_K):
            k = start + tl.arange(0, BLOCK_K)
            x = tl.load(x_ptr + m * x_stride + k[None, :], mask=(m < end) & (k[None, :] < K), other=0.0)
            w = tl.load(w_ptrs + k[:, None], mask=(n < N) & (k[:, None] < K), other=0.0)
            acc = tl.dot(x, w, acc)
        tl.store(out_ptr + m * N + n, acc, mask=(m < end) & (n < N))
    # END SOLUTION


@launcher
def grouped_linear(x: Tensor, weight: Tensor, starts: Tensor, counts: Tensor) -> Tensor:
    """x [rows, K], weight [experts, N, K], starts and counts [experts] -> [rows, N]"""
    rows, (experts, N, K) = len(x), weight.shape
    out = x.new_empty(rows, N)
    grid = lambda meta: (triton.cdiv(N, meta["BLOCK_N"]), experts)
    block = tiles(x, BLOCK_M=(rows // experts, 32), BLOCK_N=(N, 64), BLOCK_K=(K, 64))
    grouped_linear_kernel[grid](x, weight, starts, counts, out, x.stride(0), weight.stride(), N, K, **block)
    return out
