"""Likely mistakes of attention: over a prompt, over a cache, and over a list of keys."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from hw_course.cases.call import Call
from hw_course.cases.mistakes.any_op import ignored
from hw_course.check.mistakes import Mistake, Mistakes
from scratch_reference import attention as reference
from scratch_reference.caching import cache_append
from scratch_reference.rotary import rope


@dataclass(frozen=True)
class Faulty:
    """The attention ops, with a switch for each likely mistake. Each method is named after its op."""

    block: int = 1
    heads_in_turn: bool = False
    diagonal: Callable[[int], int] = int  # from the causal mask's right offset to the one that is used
    padding_scores_zero: bool = False
    stale_accumulator: bool = False  # earlier tiles are not rescaled when the running maximum grows
    stale_total: bool = False
    last_tile_only: bool = False
    one_page_per_tile: bool = False  # only a tile's first key is looked up, and the others are taken to follow it
    first_table_row: bool = False
    new_token_unseen: bool = False
    query_unrotated: bool = False
    key_unrotated: bool = False
    rows_not_restarted: bool = False  # the causal mask counts a query from the start of q, and not of its sequence

    def attention_scores(self, q: Tensor, k: Tensor, scale: float, causal: bool) -> Tensor:
        return self._scores(self._tiles(q), k, scale, causal)

    def softmax(self, x: Tensor) -> Tensor:
        scores = F.pad(x, (0, -x.shape[-1] % self.block), value=0 if self.padding_scores_zero else -torch.inf)
        tile_tops = scores.unflatten(-1, (-1, self.block)).amax(dim=-1).clamp(min=-1e30)
        so_far = tile_tops.cummax(dim=-1).values.repeat_interleave(self.block, dim=-1)
        above, below = (
            (scores - (so_far if stale else so_far[..., -1:])).exp()
            for stale in (self.stale_accumulator, self.stale_total)
        )
        return (above / below.sum(dim=-1, keepdim=True).clamp(min=1e-300))[..., : x.shape[-1]]

    def weighted_sum(self, p: Tensor, v: Tensor) -> Tensor:
        return reference.weighted_sum(self._tiles(p), self._heads(v, p.shape[1]))

    def attention(self, q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool) -> Tensor:
        if k.shape[1] == 0:
            return q.new_zeros(*q.shape[:-1], v.shape[-1])
        return self.weighted_sum(self.softmax(self._scores(q, k, scale, causal)), v)

    def decode_attention(self, q: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, scale: float) -> Tensor:
        outputs = [
            self.attention(q[b, None, None], keys[b, None, :length], values[b, None, :length], scale, causal=False)
            for b, length in enumerate(lengths.tolist())
        ]
        return torch.cat(outputs)[:, 0]

    def mla_decode(
        self, q: Tensor, cache: Tensor, block_table: Tensor, lengths: Tensor, scale: float, latent_width: int
    ) -> Tensor:
        outputs = []
        for b, length in enumerate(lengths.tolist()):
            rows = self._rows(cache, block_table[b], length)[:, :, None]
            outputs.append(self.attention(q[b, None], rows, rows[..., :latent_width], scale, causal=True))
        return torch.cat(outputs)

    def paged_attention(
        self,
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
    ) -> Tensor:
        q, k = q if self.query_unrotated else rope(q, cos, sin), k if self.key_unrotated else rope(k, cos, sin)
        keys, values = keys.clone(), values.clone()
        cache_append(keys, k, positions, block_table)
        cache_append(values, v, positions, block_table)
        starts, lengths = torch.arange(len(q) + 1), positions[:, 0] + (not self.new_token_unseen)
        return self.packed_attention(q[:, 0], keys, values, block_table, starts, lengths, scale, causal=False)[:, None]

    def packed_attention(
        self,
        q: Tensor,
        keys: Tensor,
        values: Tensor,
        block_table: Tensor,
        starts: Tensor,
        lengths: Tensor,
        scale: float,
        causal: bool = True,
    ) -> Tensor:
        outputs = []
        for pages, (start, end), length in zip(block_table, pairwise(starts.tolist()), lengths.tolist(), strict=True):
            k, v = (self._rows(x, block_table[0] if self.first_table_row else pages, length) for x in (keys, values))
            faulty = replace(self, diagonal=start.__add__) if self.rows_not_restarted else self
            outputs.append(faulty.attention(q[None, start:end], k, v, scale, causal)[0])
        return torch.cat(outputs)

    def _rows(self, cache: Tensor, pages: Tensor, length: int) -> Tensor:
        """One sequence's rows of a paged cache, [1, length, ...]."""
        token, page_size = torch.arange(length, device=cache.device), cache.shape[1]
        looked_up = token - token % self.block if self.one_page_per_tile else token
        rows = pages[looked_up // page_size].long() * page_size + looked_up % page_size + token - looked_up
        return cache.flatten(0, 1)[None, rows.clamp(max=len(cache) * page_size - 1)]

    def _scores(self, q: Tensor, k: Tensor, scale: float, causal: bool) -> Tensor:
        scores = reference.attention_scores(q, self._heads(k, q.shape[2]), scale)
        future = torch.ones_like(scores, dtype=torch.bool).triu(self.diagonal(k.shape[1] - q.shape[1]) + 1)
        return scores.masked_fill(future & causal, -torch.inf)

    def _heads(self, x: Tensor, heads: int) -> Tensor:
        """A key or value head for each query head."""
        group = heads // x.shape[2]
        return x.repeat(1, 1, group, 1) if self.heads_in_turn else x.repeat_interleave(group, dim=2)

    def _tiles(self, x: Tensor) -> Tensor:
        tile = torch.arange(x.shape[-1], device=x.device) // self.block
        return x.where(tile == tile[-1], 0) if self.last_tile_only else x


def gave_as(call: Call, faulty: Faulty, **changes: Any) -> bool:
    return call.gave(getattr(faulty, call.entry.op.removesuffix("_with_lse"))(**call.given | changes))


def wrong_attention(call: Call) -> Mistakes:
    as_from = partial(gave_as, call)
    yield Mistake("% for //", as_from(Faulty(heads_in_turn=True)))
    yield Mistake("causal offset", as_from(Faulty(diagonal=lambda offset: 0)))
    yield Mistake("causal off by one", as_from(Faulty(diagonal=lambda offset: offset - 1)))
    yield Mistake("causal off by one", as_from(Faulty(diagonal=lambda offset: offset + 1)))
    for block in call.blocks:
        yield Mistake("padding counted", as_from(Faulty(block, padding_scores_zero=True)))
        yield Mistake("not rescaled", as_from(Faulty(block, stale_accumulator=True, stale_total=True)))
        yield Mistake("not rescaled", as_from(Faulty(block, stale_accumulator=True)))
        yield Mistake("not rescaled", as_from(Faulty(block, stale_total=True)))
        yield Mistake("= for +=", as_from(Faulty(block, last_tile_only=True)))


def wrong_pages(call: Call) -> Mistakes:
    yield Mistake("another sequence's pages", gave_as(call, Faulty(first_table_row=True)))
    for block in call.blocks:
        yield Mistake("one page for a tile", gave_as(call, Faulty(block, one_page_per_tile=True)))


def wrong_new_token(call: Call) -> Mistakes:
    yield Mistake("new token not seen", gave_as(call, Faulty(new_token_unseen=True)))
    for query, key in ((True, False), (False, True), (True, True)):
        yield Mistake("not rotated", gave_as(call, Faulty(query_unrotated=query, key_unrotated=key)))


def wrong_packing(call: Call) -> Mistakes:
    yield Mistake("no causal mask", gave_as(call, Faulty(), causal=False))
    yield Mistake("row taken for a position", gave_as(call, Faulty(rows_not_restarted=True)))


def wrong_log_sum_exp(call: Call) -> Mistakes:
    *others, lse = call.reference()
    yield Mistake("base-2 statistics", call.gave(*others, lse / math.log(2)))
    yield Mistake("statistics of no key", call.gave(*others, lse.where(lse.isfinite(), -torch.inf)))


def wrong_sparse_attention(call: Call) -> Mistakes:
    (out, top, lse), kv, sink = call.reference(), call.given["kv"], call.given["sink"]
    yield Mistake("base-2 statistics", call.gave(out, top / math.log(2), lse / math.log(2)))
    yield Mistake("statistics of no key", call.gave(out, top.clamp(min=-1e30), lse))
    if call.given["lengths"] is not None:
        yield ignored("lengths", call.gave(call.reference(lengths=None)[0]))
    if sink is not None:
        yield ignored("sink", call.as_if(sink=None))
        yield Mistake("sink in the statistics", call.gave(out, top, lse.logaddexp(sink)))

    for block in call.blocks:
        indices = F.pad(call.given["indices"], (0, -call.given["indices"].shape[1] % block), value=-1)
        invalid = (indices < 0) | (indices >= len(kv))
        poisoned = out.masked_fill(invalid.any(dim=1)[:, None, None], torch.nan)
        yield Mistake("invalid index loaded", call.gave(poisoned, top, lse))
        to_a_zero_row = indices.masked_fill(invalid, len(kv))
        yield Mistake("padding counted", call.as_if(kv=F.pad(kv, (0, 0, 0, 1)), indices=to_a_zero_row))
