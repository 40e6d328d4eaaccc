"""Decode attention that also rotates the query and the new key, and stores the key and value, in the same kernel."""

from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.decode import NewToken, decode


@launcher
def rope_cached_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cos: Tensor,
    sin: Tensor,
    keys: Tensor,
    values: Tensor,
    positions: Tensor,
    scale: float,
) -> Tensor:
    """q [batch, 1, heads, D], k and v [batch, 1, kv_heads, D], cos and sin [batch, 1, pairs] -> q's shape"""
    new = NewToken(k[:, 0], v[:, 0], cos[:, 0], sin[:, 0])
    return decode(q[:, 0], keys, values, positions[:, 0], scale, new)[:, None]
