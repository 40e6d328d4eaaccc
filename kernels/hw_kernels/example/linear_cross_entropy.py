"""The head and the loss in one op, with their gradients. The logits [tokens, vocabulary] are never in memory.

    logits = x · weightᵀ · scale        lse = log Σ exp(logits)        loss = lse − logits[target]
    dlogits = (exp(logits − lse) − is_target) / tokens
    dx = dlogits · weight · scale       dweight = dlogitsᵀ · x · scale

The first kernel finds each token's lse with an online softmax. The second kernel computes each tile of logits again,
and adds that tile's share to both gradients. Below, M counts the tokens and N counts the vocabulary.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def logits_tile(x_ptr, weight_ptr, x_stride, weight_stride, m, n, M, N, K, scale, BLOCK_K: tl.constexpr):
    """The tokens m [BLOCK_M] and the vocabulary's entries n [BLOCK_N] -> fp32 logits [BLOCK_M, BLOCK_N]"""
    # SOLUTION: this is the loop of `linear`. Return −inf in the columns past the end of the vocabulary.
    acc = tl.zeros([m.shape[0], n.shape[0]], tl.float32)
    rows, columns = m[:, None], n[None, :]
    for start in range(0, K, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        x = tl.load(x_ptr + rows * x_stride + k[None, :], mask=(rows < M) & (k[None, :] < K), other=0.0)
        w = tl.load(weight_ptr + columns * weight_stride + k[:, None], mask=(columns < N) & (k[:, None] < K), other=0.0)
        acc = tl.dot(x, w, acc)
    return tl.where(columns < N, acc * scale, float("-inf"))
    # END SOLUTION


@triton.jit
def losses_kernel(
    x_ptr, weight_ptr, targets_ptr, lse_ptr, losses_ptr, x_stride, weight_stride, M, N, K, scale,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    # SOLUTION: program i owns BLOCK_M tokens, and loops over the vocabulary. For each token, keep the maximum, the sum
    # of the weights, and the target's logit. Store both the lse and the loss.
    m = tl.program_id(0).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)
    targets = tl.load(targets_ptr + m, mask=m < M, other=0)
    top = tl.full([BLOCK_M], float("-inf"), tl.float32)
    total, chosen = tl.zeros([BLOCK_M], tl.float32), tl.zeros([BLOCK_M], tl.float32)
    for start in range(0, N, BLOCK_N):
        n = start + tl.arange(0, BLOCK_N).to(tl.int64)
        logits = logits_tile(x_ptr, weight_ptr, x_stride, weight_stride, m, n, M, N, K, scale, BLOCK_K)
        new_top = tl.maximum(top, tl.max(logits, axis=1))
        total = total * tl.exp(top - new_top) + tl.sum(tl.exp(logits - new_top[:, None]), axis=1)
        top = new_top
        chosen += tl.sum(tl.where(n[None, :] == targets[:, None], logits, 0.0), axis=1)
    lse = top + tl.log(total)
    tl.store(lse_ptr + m, lse, mask=m < M)
    tl.store(losses_ptr + m, lse - chosen, mask=m < M)
    # END SOLUTION


@triton.jit
def gradients_kernel(
    x_ptr, weight_ptr, targets_ptr, lse_ptr, dx_ptr, dweight_ptr, x_stride, weight_stride, M, N, K, scale,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    # SOLUTION: program (i, j) owns one tile of dlogits. Loop along K, and add the tile's share to dx and to dweight.
    # Both start as fp32 zeros, and other programs add to the same rows.
    m = tl.program_id(0).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)
    n = tl.program_id(1).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)
    targets = tl.load(targets_ptr + m, mask=m < M, other=0)
    lse = tl.load(lse_ptr + m, mask=m < M, other=0.0)
    logits = logits_tile(x_ptr, weight_ptr, x_stride, weight_stride, m, n, M, N, K, scale, BLOCK_K)
    p = tl.exp(logits - lse[:, None])
    dlogits = tl.where(n[None, :] == targets[:, None], p - 1, p).to(x_ptr.dtype.element_ty)

    factor = scale / M
    for start in range(0, K, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)[None, :]
        in_x, in_weight = (m[:, None] < M) & (k < K), (n[:, None] < N) & (k < K)
        x = tl.load(x_ptr + m[:, None] * x_stride + k, mask=in_x, other=0.0)
        w = tl.load(weight_ptr + n[:, None] * weight_stride + k, mask=in_weight, other=0.0)
        dx, dweight = tl.dot(dlogits, w) * factor, tl.dot(tl.trans(dlogits), x) * factor
        tl.atomic_add(dx_ptr + m[:, None] * K + k, dx, mask=in_x, sem="relaxed")
        tl.atomic_add(dweight_ptr + n[:, None] * K + k, dweight, mask=in_weight, sem="relaxed")
    # END SOLUTION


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
