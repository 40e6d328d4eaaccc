"""A matmul for each head. The matrices are small, so a program asks for its weights before it waits for x."""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.matmul import product
from hw_kernels.tuned.common.overlap import overlap, prefetch, wait_for_inputs
from hw_kernels.tuned.common.pieces import weight_rows


@triton.jit(do_not_specialize=["M"])
def head_linear_kernel(
    x_ptr, weight_ptr, out_ptr, x_strides, weight_strides, M,
    N: tl.constexpr, K: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    m, head = tl.program_id(0).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M), tl.program_id(2).to(tl.int64)
    rows, n = weight_rows(tl.program_id(1), N, "none", BLOCK_N)
    w_rows = weight_ptr + head * weight_strides[0] + rows * weight_strides[1]
    if tl.program_id(0) == 0:
        prefetch(w_rows, K, OVERLAP)
    wait_for_inputs(OVERLAP)
    y = product(x_ptr + m * x_strides[0] + head * x_strides[1], m < M, w_rows, 0, 0, K, BLOCK_K)
    tl.store(out_ptr + (m[:, None] * tl.num_programs(2) + head) * N + n, y, mask=(m[:, None] < M) & (n < N))


@launcher
def head_linear(x: Tensor, weight: Tensor) -> Tensor:
    """x [M, heads, K], weight [heads, N, K] -> [M, heads, N]"""
    M, (heads, N, K) = len(x), weight.shape
    out, launch = x.new_empty(M, heads, N), tables.gemm_launch(tables.head_tile(M), x, weight, M)
    head_linear_kernel[(triton.cdiv(M, launch["BLOCK_M"]), triton.cdiv(N, launch["BLOCK_N"]), heads)](
        x, weight, out, x.stride(), weight.stride(), M, N=N, K=K, **launch, **overlap(x)
    )
    return out
