"""Attention in three steps.

Several query heads may share a key head. With `group` query heads per key head, query head h reads key head h // group.
"""

import torch
from torch import Tensor

from scratch_reference.precision import widen


def attention_scores(q: Tensor, k: Tensor, scale: float, causal: bool = False) -> Tensor:
    """q [batch, queries, heads, D], k [batch, keys, kv_heads, D] -> fp32 [batch, heads, queries, keys]

    If causal, the queries belong to the last tokens of the sequence: query i sees keys j ≤ i + keys − queries. All
    other keys get a score of −inf.
    """
    grouped = widen(q).unflatten(2, (k.shape[2], -1))
    scores = torch.einsum("bqhgd,bkhd->bhgqk", grouped * scale, widen(k)).flatten(1, 2).contiguous()
    if causal:
        queries, keys = scores.shape[-2:]
        future = torch.ones(queries, keys, dtype=torch.bool, device=q.device).triu(keys - queries + 1)
        scores.masked_fill_(future, -torch.inf)
    return scores


def softmax(x: Tensor) -> Tensor:
    """Softmax along the last axis. A row that is all −inf gives zeros.   [..., width] -> [..., width]"""
    wide = widen(x)
    top = wide.amax(dim=-1, keepdim=True)
    weights = (wide - top.where(top != -torch.inf, 0)).exp_()  # the largest weight is now 1, so no weight overflows
    total = weights.sum(dim=-1, keepdim=True)
    divide = Tensor.div if weights.requires_grad else Tensor.div_  # in place saves memory, but autograd needs `weights`
    return divide(weights, total.where(total != 0, 1)).to(x.dtype)


def weighted_sum(p: Tensor, v: Tensor) -> Tensor:
    """p fp32 [batch, heads, queries, keys], v [batch, keys, kv_heads, Dv] -> [batch, queries, heads, Dv]"""
    grouped = widen(p).unflatten(1, (v.shape[2], -1))
    return torch.einsum("bhgqk,bkhd->bqhgd", grouped, widen(v)).flatten(2, 3).to(v.dtype).contiguous()
