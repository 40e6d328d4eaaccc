"""Build a decode step of multi-head latent attention (MLA) from the ops that are passed in as arguments.

The cache has one row per token: [normalised latent c | rotated key]. For head h, the full key would be
[Wᵁᴷ·c | rotated key] and the value would be Wᵁⱽ·c. But expanding every cached row at every step would cancel the
saving. Since q·(Wᵁᴷ·c) = (Wᵁᴷᵀ·q)·c, we project the query into the latent space instead, and apply Wᵁⱽ after the
latents have been averaged. `key_up` is already Wᵁᴷᵀ. DeepSeek's RoPE pairs are interleaved.

Check your work with `hw check absorbed_mla`. If you are stuck, add --hint or --debug.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from scratch_reference.fusions import Part


def absorbed_mla(
    q: Tensor,
    kv: Tensor,
    gain: Tensor,
    eps: float,
    cos: Tensor,
    sin: Tensor,
    key_up: Tensor,
    value_up: Tensor,
    cache: Tensor,
    block_table: Tensor,
    positions: Tensor,
    scale: float,
    *,
    rms_norm: Part,
    rope: Part,
    cache_append: Callable[..., None],
    head_linear: Part,
    mla_decode: Callable[..., tuple[Tensor, Tensor]],
) -> Tensor:
    """q [batch, 1, heads, nope + rope], kv [batch, 1, latent + rope], gain [latent], cos and sin [batch, 1, rope / 2],
    key_up [heads, latent, nope], value_up [heads, Dv, latent], cache [pages, page_size, latent + rope],
    positions [batch, 1] -> [batch, 1, heads, Dv]
    """
    latent, nope = key_up.shape[1:]
    # TODO: store the new row, build a query as wide as a row, run attention, and project the result. Between the ops
    # you may slice, use `torch.cat`, and do arithmetic on the positions. The new token attends to itself too.
    raise NotImplementedError("TODO: put your code in place of this line")
