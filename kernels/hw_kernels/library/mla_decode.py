"""Copy each sequence's pages together, and then use two batched products.

FlashAttention has no kernel for heads as wide as MLA's. The host does not know the lengths, so the products go through
every page that the block table has room for.
"""

import torch
from torch import Tensor

from hw_kernels.library.common import product_in_fp32


def mla_decode(
    q: Tensor, cache: Tensor, block_table: Tensor, lengths: Tensor, scale: float, latent_width: int
) -> tuple[Tensor, Tensor]:
    batch, queries, heads, width = q.shape
    own_pages = block_table.clamp(0, len(cache) - 1).flatten()  # an unused entry may hold anything
    rows = cache.index_select(0, own_pages).view(batch, -1, width)
    seen = lengths[:, None]  # how many keys each query sees, [batch, queries]
    if queries > 1:
        seen = seen + torch.arange(1 - queries, 1, device=q.device)
    hidden = torch.arange(rows.shape[1], device=q.device) >= seen[..., None]  # [batch, queries, keys]
    rows.masked_fill_(hidden[:, -1, :, None], 0)

    scores = product_in_fp32(q.flatten(1, 2), rows.mT).view(batch, queries, heads, -1)
    log_p = scores.mul_(scale).masked_fill_(hidden[:, :, None], -torch.inf).log_softmax(dim=-1)
    p = torch.exp(log_p, out=q.new_empty(log_p.shape))
    out = (p.flatten(1, 2) @ rows[..., :latent_width]).view(batch, queries, heads, latent_width)

    # For any key, log p = score − log-sum-exp. A query that sees any key sees key 0, so key 0 gives the log-sum-exp.
    lse, sees_nothing = scores[..., 0] - log_p[..., 0], hidden[..., :1]
    return out.masked_fill_(sees_nothing[..., None], 0), lse.masked_fill_(sees_nothing, torch.inf).mT.contiguous()
