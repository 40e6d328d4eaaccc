"""Decode attention, with the keys split among programs."""

from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.decode import decode


@launcher
def decode_attention(q: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, scale: float) -> Tensor:
    """q [batch, heads, D], keys and values [batch, capacity, kv_heads, D], lengths [batch] -> [batch, heads, D]"""
    return decode(q, keys, values, lengths, scale)
