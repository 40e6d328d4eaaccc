"""Decode attention that also stores the new key and value, in the same kernel."""

from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.decode import NewToken, decode


@launcher
def cached_attention(
    q: Tensor, k: Tensor, v: Tensor, keys: Tensor, values: Tensor, positions: Tensor, scale: float
) -> Tensor:
    """q [batch, 1, heads, D], k and v [batch, 1, kv_heads, D], positions [batch, 1] -> [batch, 1, heads, D]"""
    return decode(q[:, 0], keys, values, positions[:, 0], scale, NewToken(k[:, 0], v[:, 0]))[:, None]
