"""The encoder's convolution along time, as a sum of matmuls: one matmul for each tap (position in the filter).

    out[m] = bias + Σ over taps of x[m · stride + tap − taps // 2] · weight[:, tap]ᵀ

The input is not copied into windows. A tap only shifts which rows of x are loaded, and the mask supplies the padding.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def conv1d_kernel(
    x_ptr, weight_ptr, bias_ptr, out_ptr,
    x_strides, weight_strides, frames, M, N, K, taps, hop,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    # SOLUTION: program (i, j, clip) owns one tile of one clip's [M, N] output. Put a loop over the taps around your
    # matmul's loop. `hop` is the convolution's stride. A tap can point before the first or after the last of the clip's
    # `frames` rows.
    clip = tl.program_id(2).to(tl.int64)
    m = tl.program_id(0).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    n = tl.program_id(1).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    acc = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
    for tap in range(taps):
        frame = m * hop + tap - taps // 2
        heard = (frame >= 0) & (frame < frames)
        x_ptrs = x_ptr + clip * x_strides[0] + frame * x_strides[1]
        w_ptrs = weight_ptr + n * weight_strides[0] + tap * weight_strides[1]
        for start in range(0, K, BLOCK_K):
            k = start + tl.arange(0, BLOCK_K)
            x = tl.load(x_ptrs + k[None, :], mask=heard & (k[None, :] < K), other=0.0)
            w = tl.load(w_ptrs + k[:, None], mask=(n < N) & (k[:, None] < K), other=0.0)
            acc = tl.dot(x, w, acc)
    acc += tl.load(bias_ptr + n, mask=n < N, other=0.0)
    tl.store(out_ptr + (clip * M + m) * N + n, acc, mask=(m < M) & (n < N))
    # END SOLUTION


@launcher
def conv1d(x: Tensor, weight: Tensor, bias: Tensor, stride: int) -> Tensor:
    """x [batch, frames, K], weight [N, taps, K], bias [N] -> [batch, M, N], where M = ⌈frames / stride⌉"""
    (batch, frames, K), (N, taps, _) = x.shape, weight.shape
    M = triton.cdiv(frames, stride)
    out = x.new_empty(batch, M, N)
    grid = lambda meta: (triton.cdiv(M, meta["BLOCK_M"]), triton.cdiv(N, meta["BLOCK_N"]), batch)
    block = tiles(x, BLOCK_M=(M, 64), BLOCK_N=(N, 128), BLOCK_K=(K, 32))
    conv1d_kernel[grid](x, weight, bias, out, x.stride(), weight.stride(), frames, M, N, K, taps, stride, **block)
    return out
