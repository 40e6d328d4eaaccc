"""A linear layer with its own matrix for each head: out[:, h] = x[:, h] · weight[h]ᵀ.

It is the tiled matmul with a third grid axis. MLA uses it to move queries into the latent space and results out.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check head_linear`; --hint and --debug help.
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
    # TODO: program (i, j, head) owns one tile of one head. Move the three pointers to that head, and what is left is
    # your `linear`. Strides come as tuples: `x_strides[1]` is the step from one head to the next.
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
