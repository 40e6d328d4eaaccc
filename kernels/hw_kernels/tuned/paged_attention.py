"""Decode attention that finds its keys through a block table. The same kernel rotates and stores the new token."""

from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.decode import NewToken, decode


@launcher
def paged_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cos: Tensor,
    sin: Tensor,
    keys: Tensor,
    values: Tensor,
    block_table: Tensor,
    positions: Tensor,
    scale: float,
) -> Tensor:
    """q [batch, 1, heads, D], the caches keys and values [pages, page_size, kv_heads, D] -> q's shape"""
    new = NewToken(k[:, 0], v[:, 0], cos[:, 0], sin[:, 0])
    return decode(q[:, 0], keys, values, positions[:, 0], scale, new, block_table)[:, None]
