"""What attention would give if it had a known mistake. Its ops, over a prompt or a cache, all share these."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from scratch_reference import attention as reference


@dataclass(frozen=True)
class Faulty:
    """The attention ops, by their own names, each with whichever faults are switched on."""

    block: int = 1
    heads_in_turn: bool = False
    diagonal: Callable[[int], int] = int  # from the causal mask's right offset to the one that is used
    padding_scores_zero: bool = False
    stale_accumulator: bool = False  # it keeps the maximum that each tile was summed under
    stale_total: bool = False
    last_tile_only: bool = False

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
            self.attention(q[b, None, None], keys[b, None, :length], values[b, None, :length], scale, False)
            for b, length in enumerate(lengths.tolist())
        ]
        return torch.cat(outputs)[:, 0]

    def mla_decode(
        self, q: Tensor, cache: Tensor, block_table: Tensor, lengths: Tensor, scale: float, latent_width: int
    ) -> Tensor:
        outputs = []
        for b, length in enumerate(lengths.tolist()):
            rows = cache[block_table[b, : -(-length // cache.shape[1])]].flatten(0, 1)[None, :length, None]
            outputs.append(self.attention(q[b, None], rows, rows[..., :latent_width], scale, True))
        return torch.cat(outputs)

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
        return x * (tile == tile[-1]) if self.last_tile_only else x


def faults(blocks: Sequence[int]) -> Iterator[tuple[str, Faulty]]:
    yield "% for //", Faulty(heads_in_turn=True)
    yield "causal offset", Faulty(diagonal=lambda offset: 0)
    yield "causal off by one", Faulty(diagonal=lambda offset: offset - 1)
    yield "causal off by one", Faulty(diagonal=lambda offset: offset + 1)
    for block in blocks:
        yield "padding counted", Faulty(block, padding_scores_zero=True)
        yield "not rescaled", Faulty(block, stale_accumulator=True, stale_total=True)
        yield "not rescaled", Faulty(block, stale_accumulator=True)
        yield "not rescaled", Faulty(block, stale_total=True)
        yield "= for +=", Faulty(block, last_tile_only=True)


def attention_suspects(op: str, given: dict[str, Any], blocks: Sequence[int]) -> Iterator[tuple[str, list[Tensor]]]:
    if hasattr(Faulty, op):
        yield from ((mistake, [getattr(faulty, op)(**given)]) for mistake, faulty in faults(blocks))
