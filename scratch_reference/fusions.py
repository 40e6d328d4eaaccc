"""Fusions: chains of ops that one kernel can compute without writing the intermediate results to memory."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor

Part = Callable[..., Tensor]

# Ops are called by position, because a student's launcher may have its own names for its parameters.
# These names show which optional argument a call leaves out.
NO_BIAS = NO_RESIDUAL = None
MOST_QUERIES = 2048  # in one call of `attention`, so that unfused scores take memory in proportion to the length


def linear_gelu(x: Tensor, weight: Tensor, bias: Tensor | None, *, linear: Part, gelu: Part) -> Tensor:
    """x [..., K], weight [N, K], bias [N] -> [..., N]"""
    return gelu(linear(x, weight, bias))


def linear_swiglu(x: Tensor, weight: Tensor, *, linear: Part, swiglu: Part) -> Tensor:
    """x [..., K], weight [2 × N, K], the gate's rows first -> [..., N]"""
    return swiglu(linear(x, weight))


def grouped_linear_swiglu(
    x: Tensor, weight: Tensor, starts: Tensor, counts: Tensor, *, grouped_linear: Part, swiglu: Part
) -> Tensor:
    """x [rows, K], weight [experts, 2 × N, K], starts and counts [experts] -> [rows, N]"""
    return swiglu(grouped_linear(x, weight, starts, counts))


def norm_linear(
    x: Tensor,
    gain: Tensor,
    eps: float,
    weight: Tensor,
    scale: float = 1.0,
    out_dtype: torch.dtype | None = None,
    *,
    rms_norm: Part,
    linear: Part,
) -> Tensor:
    """x [..., K], gain [K], weight [N, K] -> [..., N]"""
    return linear(rms_norm(x, gain, eps), weight, NO_BIAS, NO_RESIDUAL, scale, out_dtype)


def layer_norm_linear(
    x: Tensor,
    gain: Tensor,
    shift: Tensor,
    eps: float,
    weight: Tensor,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    *,
    layer_norm: Part,
    linear: Part,
) -> Tensor:
    """x [..., K], gain and shift [K], weight [N, K], bias [N] -> [..., N]"""
    return linear(layer_norm(x, gain, shift, eps), weight, bias, NO_RESIDUAL, 1.0, out_dtype)


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    causal: bool = False,
    *,
    attention_scores: Part,
    softmax: Part,
    weighted_sum: Part,
) -> Tensor:
    """q [batch, queries, heads, D], k and v [batch, keys, kv_heads, D or Dv] -> [batch, queries, heads, Dv]"""
    return weighted_sum(softmax(attention_scores(q, k, scale, causal)), v)


def rope_append(
    qk: Tensor,
    v: Tensor,
    cos: Tensor,
    sin: Tensor,
    keys: Tensor,
    values: Tensor,
    rows: Tensor,
    *,
    rope: Part,
    cache_append: Callable[..., None],
) -> Tensor:
    """Rotate a prompt's queries and keys (half-split), and store each token's key and value in its row of the cache.

    qk [tokens, heads + kv_heads, D], v [tokens, kv_heads, D], cos and sin [tokens, pairs], rows [tokens]
    -> rotated [tokens, heads + kv_heads, D], and new rows in keys [capacity, kv_heads, D] and in
    values [capacity, kv_heads, D]
    """
    rotated = rope(qk[None], cos[None], sin[None], False)
    cache_append(keys.view(1, len(keys), -1), rotated[:, :, -v.shape[1] :].flatten(2), rows[None])
    cache_append(values.view(1, len(values), -1), v[None].flatten(2), rows[None])
    return rotated[0]


def packed_attention(
    q: Tensor,
    keys: Tensor,
    values: Tensor,
    block_table: Tensor,
    starts: Tensor,
    lengths: Tensor,
    scale: float,
    *,
    attention: Part,
) -> Tensor:
    """Causal attention for the new tokens of several sequences, which are packed with no padding.

    Sequence b has lengths[b] tokens in the paged cache. The last of these are its new tokens, and their queries are
    q[starts[b] : starts[b + 1]]. A sequence may have no new token. `starts` begins with 0, and ends with len(q).

    q [tokens, heads, D], keys and values [pages, page_size, kv_heads, D or Dv], block_table [sequences, most_pages],
    starts [sequences + 1], lengths [sequences] -> [tokens, heads, Dv]
    """
    out, page_size = q.new_empty(*q.shape[:2], values.shape[3]), keys.shape[1]
    for pages, (start, end), length in zip(block_table, pairwise(starts.tolist()), lengths.tolist(), strict=True):
        k, v = (cache[pages[: -(-length // page_size)]].flatten(0, 1)[None] for cache in (keys, values))
        for first in range(start, end, MOST_QUERIES):
            last = min(first + MOST_QUERIES, end)
            seen = length - (end - last)
            out[first:last] = attention(q[None, first:last], k[:, :seen], v[:, :seen], scale, True)[0]
    return out


def cached_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    keys: Tensor,
    values: Tensor,
    positions: Tensor,
    scale: float,
    *,
    cache_append: Callable[..., None],
    decode_attention: Part,
) -> Tensor:
    """Store one new token's key and value, and attend to all the tokens up to and including the new token.

    q [batch, 1, heads, D], k and v [batch, 1, kv_heads, D], the caches keys and values
    [batch, capacity, kv_heads, D], positions [batch, 1] -> [batch, 1, heads, D]
    """
    cache_append(keys.view(*keys.shape[:2], -1), k.flatten(2), positions)
    cache_append(values.view(*values.shape[:2], -1), v.flatten(2), positions)
    return decode_attention(q[:, 0], keys, values, positions[:, 0] + 1, scale)[:, None]


def rope_cached_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cos: Tensor,
    sin: Tensor,
    keys: Tensor,
    values: Tensor,
    positions: Tensor,
    scale: float,
    *,
    rope: Part,
    cached_attention: Part,
) -> Tensor:
    """Rotate the query and the key (half-split) by cos and sin [batch, 1, pairs], then run `cached_attention`."""
    return cached_attention(rope(q, cos, sin), rope(k, cos, sin), v, keys, values, positions, scale)


def paged_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cos: Tensor,
    sin: Tensor,
    keys: Tensor,
    values: Tensor,
    block_table: Tensor,
    positions: Tensor,
    scale: float,
    *,
    rope_cached_attention: Part,
    cache_append: Callable[..., None],
) -> Tensor:
    """`rope_cached_attention` on paged caches: keys and values [pages, page_size, kv_heads, D].

    This reference copies each sequence's pages into one contiguous cache, and then copies the new rows back. A fused
    kernel needs neither copy, because it looks up each page in block_table [batch, most_pages].

    q [batch, 1, heads, D] -> out [batch, 1, heads, D], and a new row in keys [pages, page_size, kv_heads, D] and in
    values [pages, page_size, kv_heads, D]
    """
    own_pages = block_table.clamp(0, len(keys) - 1).flatten()  # an unused entry may hold anything
    copies = [cache.index_select(0, own_pages).view(len(q), -1, *cache.shape[2:]) for cache in (keys, values)]
    out = rope_cached_attention(q, k, v, cos, sin, *copies, positions, scale)
    for cache, copy in zip((keys, values), copies, strict=True):
        new_row = copy.gather(1, positions[:, :, None, None].expand_as(k))
        cache_append(cache.view(*cache.shape[:2], -1), new_row.flatten(2), positions, block_table)
    return out
