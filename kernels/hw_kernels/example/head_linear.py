"""A linear layer with its own matrix for each head: out[:, h] = x[:, h] · weight[h]ᵀ.

This is the tiled matmul with a third grid axis. MLA uses it to project queries into the latent space, and to project
the results back.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def head_linear_kernel(
    x_ptr, weight_ptr, out_ptr,
    x_strides, weight_strides, out_strides, M, N, K,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    # SOLUTION: program (i, j, head) owns one tile of one head. Move the three pointers to that head. The rest is your
    # `linear`. Strides are passed as tuples: `x_strides[1]` is the step from one head to the next.
    head = tl.program_id(2).to(tl.int64)
    x_ptr += head * x_strides[1]
    weight_ptr += head * weight_strides[0]
    out_ptr += head * out_strides[1]

    m = tl.program_id(0).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    n = tl.program_id(1).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    acc = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
    for start in range(0, K, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        x = tl.load(x_ptr + m * x_strides[0] + k[None, :], mask=(m < M) & (k[None, :] < K), other=0.0)
        w = tl.load(weight_ptr + n * weight_strides[1] + k[:, None], mask=(n < N) & (k[:, None] < K), other=0.0)
        acc = tl.dot(x, w, acc)
    tl.store(out_ptr + m * out_strides[0] + n, acc, mask=(m < M) & (n < N))
    # END SOLUTION


@launcher
def head_linear(x: Tensor, weight: Tensor) -> Tensor:
    """x [M, heads, K], weight [heads, N, K] -> [M, heads, N]"""
    M, (heads, N, K) = len(x), weight.shape
    out = x.new_empty(M, heads, N)
    grid = lambda meta: (triton.cdiv(M, meta["BLOCK_M"]), triton.cdiv(N, meta["BLOCK_N"]), heads)
    block = tiles(x, BLOCK_M=(M, 16), BLOCK_N=(N, 32), BLOCK_K=(K, 128))
    head_linear_kernel[grid](x, weight, out, x.stride(), weight.stride(), out.stride(), M, N, K, **block)
    return out
