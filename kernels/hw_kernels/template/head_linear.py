"""A linear layer with its own matrix for each head: out[:, h] = x[:, h] · weight[h]ᵀ.

This is the tiled matmul with a third grid axis. MLA uses it to project queries into the latent space, and to project
the results back.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check head_linear`. If you are stuck, add --hint or --debug.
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
    # TODO: program (i, j, head) owns one tile of one head. Move the three pointers to that head. The rest is your
    # `linear`. Strides are passed as tuples: `x_strides[1]` is the step from one head to the next.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def head_linear(x: Tensor, weight: Tensor) -> Tensor:
    """x [M, heads, K], weight [heads, N, K] -> [M, heads, N]"""
    M, (heads, N, K) = len(x), weight.shape
    out = x.new_empty(M, heads, N)
    grid = lambda meta: (triton.cdiv(M, meta["BLOCK_M"]), triton.cdiv(N, meta["BLOCK_N"]), heads)
    block = tiles(x, BLOCK_M=(M, 16), BLOCK_N=(N, 32), BLOCK_K=(K, 128))
    head_linear_kernel[grid](x, weight, out, x.stride(), weight.stride(), out.stride(), M, N, K, **block)
    return out
