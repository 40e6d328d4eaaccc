"""The head and the loss in one op, with their gradients. The logits [tokens, vocabulary] are never in memory.

    logits = x · weightᵀ · scale        lse = log Σ exp(logits)        loss = lse − logits[target]
    dlogits = (exp(logits − lse) − is_target) / tokens
    dx = dlogits · weight · scale       dweight = dlogitsᵀ · x · scale

The first kernel finds each token's lse with an online softmax. The second kernel computes each tile of logits again,
and adds that tile's share to both gradients. Below, M counts the tokens and N counts the vocabulary.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check linear_cross_entropy`. If you are stuck, add --hint or --debug.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def logits_tile(x_ptr, weight_ptr, x_stride, weight_stride, m, n, M, N, K, scale, BLOCK_K: tl.constexpr):
    """The tokens m [BLOCK_M] and the vocabulary's entries n [BLOCK_N] -> fp32 logits [BLOCK_M, BLOCK_N]"""
    # TODO: this is the loop of `linear`. Return −inf in the columns past the end of the vocabulary.
    raise NotImplementedError("TODO: put your code in place of this line")


@triton.jit
def losses_kernel(
    x_ptr, weight_ptr, targets_ptr, lse_ptr, losses_ptr, x_stride, weight_stride, M, N, K, scale,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    # TODO: program i owns BLOCK_M tokens, and loops over the vocabulary. For each token, keep the maximum, the sum of
    # the weights, and the target's logit. Store both the lse and the loss.
    raise NotImplementedError("TODO: put your code in place of this line")


@triton.jit
def gradients_kernel(
    x_ptr, weight_ptr, targets_ptr, lse_ptr, dx_ptr, dweight_ptr, x_stride, weight_stride, M, N, K, scale,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    # TODO: program (i, j) owns one tile of dlogits. Loop along K, and add the tile's share to dx and to dweight. Both
    # start as fp32 zeros, and other programs add to the same rows.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def linear_cross_entropy(
    x: Tensor, weight: Tensor, targets: Tensor, scale: float = 1.0
) -> tuple[Tensor, Tensor, Tensor]:
    """x [M, K], weight [N, K], targets [M] -> fp32 losses [M], dx [M, K], dweight [N, K]"""
    (M, K), N = x.shape, len(weight)
    lse, losses = x.new_empty(M, dtype=torch.float32), x.new_empty(M, dtype=torch.float32)
    dx, dweight = x.new_zeros(M, K, dtype=torch.float32), x.new_zeros(N, K, dtype=torch.float32)
    sizes = x.stride(0), weight.stride(0), M, N, K
    block = tiles(x, BLOCK_M=(M, 64), BLOCK_N=(N, 64), BLOCK_K=(K, 32))

    grid = lambda meta: (triton.cdiv(M, meta["BLOCK_M"]),)
    losses_kernel[grid](x, weight, targets, lse, losses, *sizes, scale, **block)
    tile_grid = lambda meta: (triton.cdiv(M, meta["BLOCK_M"]), triton.cdiv(N, meta["BLOCK_N"]))
    gradients_kernel[tile_grid](x, weight, targets, lse, dx, dweight, *sizes, scale, **block)
    return losses, dx.to(x.dtype), dweight.to(weight.dtype)
