"""Copy each query's keys together, and then use two batched products."""

import torch
import torch.nn.functional as F
from torch import Tensor

from hw_kernels.library.common import product_in_fp32

QUERIES_AT_ONCE = 256  # limits memory, because each query gets its own copy of its keys


def sparse_mla_prefill(
    q: Tensor,
    kv: Tensor,
    indices: Tensor,
    scale: float,
    latent_width: int,
    lengths: Tensor | None = None,
    sink: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    skipped = (indices < 0) | (indices >= len(kv))
    if lengths is not None:
        skipped |= torch.arange(indices.shape[1], device=q.device) >= lengths[:, None]
    indices, padded = indices.masked_fill(skipped, len(kv)), F.pad(kv, (0, 0, 0, 1))  # a skipped entry reads zeros

    def attend(q: Tensor, indices: Tensor, skipped: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows = F.embedding(indices, padded)  # [queries, topk, width]
        scores = product_in_fp32(q, rows.mT).mul_(scale).masked_fill_(skipped[:, None], -torch.inf)
        p, top = scores.softmax(dim=2), scores.amax(dim=2)
        return p.to(q.dtype) @ rows[..., :latent_width], top, top - p.amax(dim=2).log()

    chunks = map(attend, *(each.split(QUERIES_AT_ONCE) for each in (q, indices, skipped)))
    out, top, lse = map(torch.cat, zip(*chunks, strict=True))
    no_keys = skipped.all(dim=1, keepdim=True)
    out, lse = out.masked_fill_(no_keys[..., None], 0), lse.masked_fill_(no_keys, torch.inf)
    if sink is not None:
        out *= torch.sigmoid(lse - sink)[..., None]
    return out, top, lse
