"""Sparse attention: each query is told which keys to look at."""

import torch
from torch import Tensor

from scratch_reference.attention import softmax
from scratch_reference.precision import widen

QUERIES_AT_ONCE = 64  # limits memory, because each query gets its own copy of its keys


def sparse_mla_prefill(
    q: Tensor,
    kv: Tensor,
    indices: Tensor,
    scale: float,
    latent_width: int,
    lengths: Tensor | None = None,
    sink: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """As in `mla_decode`, all heads share kv. A whole row is the key, and `row[:latent_width]` is the value.

    q [queries, heads, width], kv [keys, width], int32 indices [queries, topk], lengths [queries], fp32 sink [heads]
    -> out [queries, heads, latent_width], fp32 top-score [queries, heads], fp32 log-sum-exp [queries, heads]

    An index outside kv is skipped, and so is an entry past its list's length. An index that is listed twice counts
    twice. A query with no key gives zeros, a largest score of −inf and a log-sum-exp of +inf. A sink is one more score,
    whose value is zero. The sink multiplies the output by sigmoid(log-sum-exp − sink), and does not change the largest
    score or the log-sum-exp.
    """
    valid = (indices >= 0) & (indices < len(kv))
    if lengths is not None:
        valid &= torch.arange(indices.shape[1], device=q.device) < lengths[:, None]

    def attend(q: Tensor, indices: Tensor, valid: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows = widen(kv[indices.where(valid, 0)]).where(valid[..., None], 0)  # [queries, topk, width]
        scores = (widen(q) @ rows.mT * scale).where(valid[:, None], -torch.inf)  # [queries, heads, topk]
        return softmax(scores) @ rows[..., :latent_width], scores.amax(dim=2), scores.logsumexp(dim=2)

    chunks = map(attend, *(each.split(QUERIES_AT_ONCE) for each in (q, indices, valid)))
    out, top, lse = map(torch.cat, zip(*chunks, strict=True))
    lse = lse.where(valid.any(dim=1, keepdim=True), torch.inf)
    if sink is not None:
        out = out * torch.sigmoid(lse - sink)[..., None]
    return out.to(q.dtype), top, lse
