"""The head and the loss in chunks of tokens, for Hopper GPUs. Other cards use the kernels in `example`.

`example` computes every logit twice, and adds up its gradients with atomics. Here one chunk's logits are kept in
memory, so all the work is three plain products and one pass over the chunk.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.example.linear_cross_entropy import linear_cross_entropy as portable_linear_cross_entropy
from hw_kernels.launch import describable, launcher, tiles
from hw_kernels.tuned.common.gradient_product import gradient_product

CHUNK = 2048  # tokens; with a vocabulary of 49,152, their logits and dlogits take 0.6 GB


@triton.jit
def cross_entropy_kernel(logits_ptr, targets_ptr, losses_ptr, dlogits_ptr, dlogits_stride, N, BLOCK: tl.constexpr):
    token = tl.program_id(0).to(tl.int64)
    logits_ptr += token * N
    top, total = float("-inf"), 0.0
    for start in range(0, N, BLOCK):
        n = start + tl.arange(0, BLOCK)
        logits = tl.load(logits_ptr + n, mask=n < N, other=float("-inf"))
        new_top = tl.maximum(top, tl.max(logits))
        total = total * tl.exp(top - new_top) + tl.sum(tl.exp(logits - new_top))
        top = new_top

    lse, target = top + tl.log(total), tl.load(targets_ptr + token)
    tl.store(losses_ptr + token, lse - tl.load(logits_ptr + target, mask=(target >= 0) & (target < N), other=0.0))
    for start in range(0, N, BLOCK):
        n = start + tl.arange(0, BLOCK)
        p = tl.exp(tl.load(logits_ptr + n, mask=n < N, other=0.0) - lse)
        tl.store(dlogits_ptr + token * dlogits_stride + n, tl.where(n == target, p - 1, p), mask=n < N)


@launcher
def linear_cross_entropy(
    x: Tensor, weight: Tensor, targets: Tensor, scale: float = 1.0
) -> tuple[Tensor, Tensor, Tensor]:
    """x [M, K], weight [N, K], targets [M] -> fp32 losses [M], dx [M, K], dweight [N, K]"""
    if not describable(x, weight):
        return portable_linear_cross_entropy(x, weight, targets, scale)
    (M, K), N = x.shape, len(weight)
    chunk = tiles(x, CHUNK=(M, CHUNK))["CHUNK"]
    losses, dx = x.new_empty(M, dtype=torch.float32), x.new_empty(M, K)
    dweight, all_logits = x.new_empty(N, K, dtype=torch.float32), x.new_empty(min(chunk, M), N, dtype=torch.float32)
    all_dlogits = x.new_empty(len(all_logits), triton.cdiv(N, 16) * 16)[:, :N]  # a descriptor needs aligned rows

    for start in range(0, M, chunk):
        tokens = slice(start, start + chunk)
        rows = x[tokens]
        logits, dlogits = all_logits[: len(rows)], all_dlogits[: len(rows)]
        gradient_product(rows, weight.T, logits, scale)
        cross_entropy_kernel[(len(rows),)](
            logits, targets[tokens], losses[tokens], dlogits, dlogits.stride(0), N,
            **tiles(x, BLOCK=(N, 8192)), num_warps=16,
        )  # fmt: skip
        gradient_product(dlogits, weight, dx[tokens], scale / M)
        gradient_product(dlogits.T, rows, dweight, scale / M, add=start > 0)
    return losses, dx, dweight.to(weight.dtype)
