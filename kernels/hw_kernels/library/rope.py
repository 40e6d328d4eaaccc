"""PyTorch has no RoPE kernel. Each half of the output takes two launches, which compute in fp32."""

import torch
from torch import Tensor


def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    pairs = cos.shape[-1]
    first = slice(0, 2 * pairs, 2) if interleaved else slice(0, pairs)
    second = slice(1, 2 * pairs, 2) if interleaved else slice(pairs, 2 * pairs)
    a, b, cos, sin = x[..., first], x[..., second], cos[:, :, None], sin[:, :, None]

    out = x.new_empty(x.shape)
    torch.addcmul(a * cos, b, sin, value=-1, out=out[..., first])
    torch.addcmul(b * cos, a, sin, out=out[..., second])
    out[..., 2 * pairs :] = x[..., 2 * pairs :]  # if there are no later channels, this launches nothing
    return out
