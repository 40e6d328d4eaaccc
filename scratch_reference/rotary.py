"""Rotary position embedding: rotate pairs of channels by an angle that grows with the position."""

import torch
from torch import Tensor

from scratch_reference.precision import widen


def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    """x [batch, tokens, heads, width], cos and sin [batch, tokens, pairs] -> [batch, tokens, heads, width]

    Pair i is channels (2i, 2i + 1) if interleaved, and (i, i + pairs) if not. Any later channels are not changed.
    """
    pairs = cos.shape[-1]
    first = slice(0, 2 * pairs, 2) if interleaved else slice(0, pairs)
    second = slice(1, 2 * pairs, 2) if interleaved else slice(pairs, 2 * pairs)
    a, b = widen(x[..., first]), widen(x[..., second])
    cos, sin = cos[:, :, None], sin[:, :, None]

    out = x.clone(memory_format=torch.contiguous_format)
    out[..., first] = a * cos - b * sin
    out[..., second] = b * cos + a * sin
    return out
