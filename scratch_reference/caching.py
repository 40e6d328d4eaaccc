"""Decoding: store each token's row once, and attend to all the stored rows.

A cache is [pages, page_size, width]. Token t of sequence b is stored in page block_table[b, t // page_size], at row t %
page_size. Rows past a sequence's length, and unused entries of the table, may hold any value, including NaN.
"""

import torch
from torch import Tensor

from scratch_reference.attention import attention_scores, softmax, weighted_sum
from scratch_reference.precision import widen


def cache_append(cache: Tensor, rows: Tensor, positions: Tensor, block_table: Tensor | None = None) -> None:
    """rows [batch, tokens, width], positions [batch, tokens] -> written into the cache [pages, page_size, width]

    Without a block table, sequence b uses only page b.
    """
    page_size = cache.shape[1]
    if block_table is None:
        pages = torch.arange(len(rows), device=rows.device)[:, None]
    else:
        pages = block_table.gather(1, positions.long() // page_size)
    cache[pages, positions % page_size] = rows


def decode_attention(q: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, scale: float) -> Tensor:
    """Each sequence's one query attends to its first lengths[b] keys. A sequence with no keys gives zeros.

    q [batch, heads, D], keys and values [batch, capacity, kv_heads, D], lengths [batch] -> [batch, heads, D]
    """
    if q.is_cpu and len(q) == 1 and (length := int(lengths[0])):  # a slice is quicker, but a GPU would have to wait
        return weighted_sum(softmax(attention_scores(q[:, None], keys[:, :length], scale)), values[:, :length])[:, 0]
    unused = torch.arange(keys.shape[1], device=q.device) >= lengths[:, None]  # [batch, capacity]
    scores = attention_scores(q[:, None], keys, scale).masked_fill(unused[:, None, None], -torch.inf)
    return weighted_sum(softmax(scores), values.masked_fill(unused[:, :, None, None], 0))[:, 0]


def mla_decode(
    q: Tensor, cache: Tensor, block_table: Tensor, lengths: Tensor, scale: float, latent_width: int
) -> tuple[Tensor, Tensor]:
    """All heads attend to the same cached rows. A whole row is the key, and `row[:latent_width]` is the value.

    q [batch, queries, heads, width], cache [pages, page_size, width], block_table [batch, most_pages],
    lengths [batch] -> out [batch, queries, heads, latent_width], fp32 log-sum-exp [batch, heads, queries]

    Query i sees keys j ≤ i + length − queries. A query that sees no key gives zeros, and a log-sum-exp of +inf.
    """
    queries, page_size = q.shape[1], cache.shape[1]
    tokens = torch.arange(block_table.shape[1] * page_size, device=q.device)
    used = tokens < lengths[:, None]  # [batch, keys]
    pages = block_table[:, tokens // page_size].where(used, 0)
    rows = widen(cache[pages, tokens % page_size]).where(used[..., None], 0)  # [batch, keys, width]

    last_seen = lengths[:, None] - queries + torch.arange(queries, device=q.device)  # [batch, queries]
    scores = torch.einsum("bqhd,bkd->bhqk", widen(q), rows) * scale
    scores = scores.masked_fill(tokens > last_seen[:, None, :, None], -torch.inf)
    out = torch.einsum("bhqk,bkd->bqhd", softmax(scores), rows[..., :latent_width])
    return out.to(q.dtype).contiguous(), scores.logsumexp(dim=-1).where(last_seen[:, None] >= 0, torch.inf)
