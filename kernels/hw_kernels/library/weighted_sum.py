"""One batched product. The weights are rounded to the values' type first, so that the tensor cores can be used."""

from torch import Tensor


def weighted_sum(p: Tensor, v: Tensor) -> Tensor:
    batch, heads, queries, keys = p.shape
    stacked = p.to(v.dtype).reshape(batch, v.shape[2], -1, keys)
    return (stacked @ v.transpose(1, 2)).view(batch, heads, queries, -1).transpose(1, 2).contiguous()
