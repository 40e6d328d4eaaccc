"""Grouped GEMM in the masked layout: every expert has `room` rows, and expert e uses only its first counts[e] rows.

No shape depends on the routing, so the grid can cover all the rows, and one CUDA graph works for every step. A program
whose tile starts past its expert's count returns at once. So unused rows cost the start of a program, but no memory
traffic and no arithmetic. Unused rows may hold any value, in x and in the output.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def masked_grouped_linear_kernel(
    x_ptr, weight_ptr, counts_ptr, out_ptr,
    x_strides, weight_strides, room, N, K,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    # SOLUTION: program (i, j, expert) owns one [BLOCK_M, BLOCK_N] tile of that expert's output, and may `return` early.
    # The count says which rows to compute, but `room` says where the next expert's rows begin.
    expert = tl.program_id(2).to(tl.int64)
    first, count = tl.program_id(0).to(tl.int64) * BLOCK_M, tl.load(counts_ptr + expert)
    if first >= count:
        return

    m = first + tl.arange(0, BLOCK_M)[:, None]
    n = tl.program_id(1).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    x_ptrs = x_ptr + expert * x_strides[0] + m * x_strides[1]
    w_ptrs = weight_ptr + expert * weight_strides[0] + n * weight_strides[1]
    acc = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
    for start in range(0, K, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        x = tl.load(x_ptrs + k[None, :], mask=(m < count) & (k[None, :] < K), other=0.0)
        w = tl.load(w_ptrs + k[:, None], mask=(n < N) & (k[:, None] < K), other=0.0)
        acc = tl.dot(x, w, acc)
    tl.store(out_ptr + (expert * room + m) * N + n, acc, mask=(m < count) & (n < N))
    # END SOLUTION


@launcher
def masked_grouped_linear(x: Tensor, weight: Tensor, counts: Tensor) -> Tensor:
    """x [experts, room, K], weight [experts, N, K], counts [experts] -> [experts, room, N]"""
    (experts, room, K), N = x.shape, weight.shape[1]
    out = x.new_empty(experts, room, N)
    grid = lambda meta: (triton.cdiv(room, meta["BLOCK_M"]), triton.cdiv(N, meta["BLOCK_N"]), experts)
    block = tiles(x, BLOCK_M=(room, 64), BLOCK_N=(N, 128), BLOCK_K=(K, 128 // x.itemsize))
    masked_grouped_linear_kernel[grid](x, weight, counts, out, x.stride(), weight.stride(), room, N, K, **block)
    return out
