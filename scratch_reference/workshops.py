"""The workshops' ops. No model here calls them. Each op lets you practise one difficulty of real kernels."""

import torch
from torch import Tensor

from scratch_reference.attention import softmax
from scratch_reference.precision import widen


def split_heads(qkv: Tensor, heads: int, kv_heads: int) -> tuple[Tensor, Tensor, Tensor]:
    """Unpack a token's query heads, then its key heads, then its value heads, and put each head's tokens together.

    qkv [batch, tokens, (heads + 2 · kv_heads) · D]
    -> q [batch, heads, tokens, D], k [batch, kv_heads, tokens, D], v [batch, kv_heads, tokens, D]
    """
    by_head = qkv.unflatten(2, (heads + 2 * kv_heads, -1)).transpose(1, 2)
    q, k, v = (x.clone(memory_format=torch.contiguous_format) for x in by_head.split([heads, kv_heads, kv_heads], 1))
    return q, k, v


def rms_norm_backward(dy: Tensor, x: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    """Compute the gradients of x and of the weight from dy, the gradient of y = rms_norm(x, weight, eps).

    dy and x [..., width], weight [width] -> dx [..., width], dweight [width]
    """
    r = torch.rsqrt(widen(x).square().mean(dim=-1, keepdim=True) + eps)
    unit, g = x * r, widen(dy) * weight
    dx = r * (g - unit * (g * unit).mean(dim=-1, keepdim=True))
    dweight = (dy * unit).reshape(-1, len(weight)).sum(dim=0)
    return dx.to(x.dtype), dweight.to(weight.dtype)


def merge_attention(partial: Tensor, lse: Tensor) -> tuple[Tensor, Tensor]:
    """Compute attention over all of a query's keys from the output and the log-sum-exp of each part of the keys.

    partial [queries, parts, D], lse fp32 [queries, parts] -> out [queries, D], fp32 log-sum-exp [queries]

    A part without keys has a log-sum-exp of −inf, and its output may hold anything. If all of a query's parts have no
    keys, the results are zeros and −inf.
    """
    outputs = widen(partial).masked_fill(lse.isneginf()[..., None], 0)
    return (softmax(lse)[..., None] * outputs).sum(dim=1).to(partial.dtype), lse.logsumexp(dim=1)


def wide_softmax(x: Tensor) -> Tensor:
    """`softmax`, for rows that no block can hold.   [..., width] -> [..., width]"""
    return softmax(x)
