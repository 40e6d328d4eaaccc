"""A few short rows times a matrix, as in a small model's decode step. There is no loop.

A program holds some whole rows of the weight, and loads them before it waits for x. Its tile of the output is too small
to divide among the warps. So each warp multiplies its own part of K, and the program adds up the parts. The tile is
transposed, because a tensor core needs 16 rows, but only 8 columns.

RMSNorm needs no launch of its own here. The program multiplies x by the gain, and divides its result by the row's root
mean square. In fp16, x times the gain could overflow, so this kernel is only for bf16.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, tiles
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.matmul import Epilogue
from hw_kernels.tuned.common.matvec import stream
from hw_kernels.tuned.common.norm import Norm
from hw_kernels.tuned.common.overlap import overlap, wait_for_inputs
from hw_kernels.tuned.common.pieces import load_row


@triton.jit(do_not_specialize=["M"])
def matmul_short_kernel(
    x_ptr, gain_ptr, weight_ptr, bias_ptr, residual_ptr, out_ptr, x_stride, weight_stride, M, eps, scale,
    N: tl.constexpr, K: tl.constexpr, PARTS: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    m, n = tl.arange(0, BLOCK_M), tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)[:, None]
    k = tl.arange(0, PARTS)[:, None, None] * BLOCK_K + tl.arange(0, BLOCK_K)
    w = stream(weight_ptr + tl.minimum(n, N - 1).to(tl.int64) * weight_stride, k, K)  # [PARTS, BLOCK_N, BLOCK_K]
    gain, bias = load_row(gain_ptr, k, K), load_row(bias_ptr, n, N)

    wait_for_inputs(OVERLAP)
    x = tl.load(x_ptr + m[:, None] * x_stride + k, mask=(m[:, None] < M) & (k < K), other=0.0)
    offsets, inside = m * N + n, (m < M) & (n < N)
    residual = 0.0 if residual_ptr is None else tl.load(residual_ptr + offsets, mask=inside, other=0.0)
    inverse_rms = 1.0
    if gain_ptr is not None:
        x = x.to(tl.float32)
        inverse_rms = tl.rsqrt(tl.sum(tl.sum(x * x, axis=2), axis=0) / K + eps)
        x = (x * gain).to(w.dtype)
    y = tl.sum(tl.dot(w, x.permute(0, 2, 1)), axis=0) * inverse_rms + bias  # [BLOCK_N, BLOCK_M]
    tl.store(out_ptr + offsets, y * scale + residual, mask=inside)


def matmul_short(x: Tensor, weight: Tensor, out: Tensor, epilogue: Epilogue, norm: Norm | None) -> None:
    """x [M, K] -> out [M, N]. There must be no activation, and the norm must be an RMSNorm."""
    (M, K), N, tile = x.shape, len(weight), tables.SHORT_TILE
    gain, _, eps = norm or (None, None, 0.0)
    block = tiles(x, BLOCK_N=(N, tile.n))
    matmul_short_kernel[(triton.cdiv(N, block["BLOCK_N"]),)](
        x, gain, weight, epilogue.bias, epilogue.residual, out, x.stride(0), weight.stride(0), M, eps, epilogue.scale,
        N=N, K=K, PARTS=tile.warps, BLOCK_M=max(8, triton.next_power_of_2(M)),
        BLOCK_K=block_for(triton.cdiv(K, tile.warps)), num_warps=tile.warps, **block, **overlap(x),
    )  # fmt: skip
