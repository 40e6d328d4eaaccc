"""The encoder's convolution along time, as a sum of matmuls: one matmul for each tap (position in the filter).

    out[m] = bias + Σ over taps of x[m · stride + tap − taps // 2] · weight[:, tap]ᵀ

The input is not copied into windows. A tap only shifts which rows of x are loaded, and the mask supplies the padding.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check conv1d`. If you are stuck, add --hint or --debug.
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
    # TODO: program (i, j, clip) owns one tile of one clip's [M, N] output. Put a loop over the taps around your
    # matmul's loop. `hop` is the convolution's stride. A tap can point before the first or after the last of the clip's
    # `frames` rows.
    raise NotImplementedError("TODO: put your code in place of this line")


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
