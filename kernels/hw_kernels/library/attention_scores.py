"""One batched product. The query heads that share a key head are stacked as the rows of one matrix."""

import torch
from torch import Tensor

from hw_kernels.library.common import product_in_fp32


def attention_scores(q: Tensor, k: Tensor, scale: float, causal: bool = False) -> Tensor:
    (batch, queries, heads, width), (keys, kv_heads) = q.shape, k.shape[1:3]
    stacked = q.transpose(1, 2).reshape(batch * kv_heads, -1, width)
    scores = product_in_fp32(stacked, k.transpose(1, 2).flatten(0, 1).mT).view(batch, heads, queries, keys).mul_(scale)
    if causal:
        future = torch.ones(queries, keys, dtype=torch.bool, device=q.device).triu(keys - queries + 1)
        scores.masked_fill_(future, -torch.inf)
    return scores
