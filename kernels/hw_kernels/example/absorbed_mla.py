"""Build a decode step of multi-head latent attention (MLA) from the ops that are passed in as arguments.

The cache has one row per token: [normalised latent c | rotated key]. For head h, the full key would be
[Wᵁᴷ·c | rotated key] and the value would be Wᵁⱽ·c. But expanding every cached row at every step would cancel the
saving. Since q·(Wᵁᴷ·c) = (Wᵁᴷᵀ·q)·c, we project the query into the latent space instead, and apply Wᵁⱽ after the
latents have been averaged. `key_up` is already Wᵁᴷᵀ. DeepSeek's RoPE pairs are interleaved.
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
    # SOLUTION: store the new row, build a query as wide as a row, run attention, and project the result. Between the
    # ops you may slice, use `torch.cat`, and do arithmetic on the positions. The new token attends to itself too.
    c, k_rope = kv.split([latent, kv.shape[-1] - latent], dim=-1)
    k_rope = rope(k_rope.unsqueeze(2), cos, sin, interleaved=True).squeeze(2)
    cache_append(cache, torch.cat([rms_norm(c, gain, eps), k_rope], dim=-1), positions, block_table)

    q_nope, q_rope = q.split([nope, q.shape[-1] - nope], dim=-1)
    q_latent = head_linear(q_nope.squeeze(1), key_up).unsqueeze(1)
    query = torch.cat([q_latent, rope(q_rope, cos, sin, interleaved=True)], dim=-1)
    mixed, _ = mla_decode(query, cache, block_table, positions.squeeze(1) + 1, scale, latent)
    return head_linear(mixed.squeeze(1), value_up).unsqueeze(1)
    # END SOLUTION
