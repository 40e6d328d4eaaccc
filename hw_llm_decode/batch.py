"""What one pass of a decoder reads. A prompt, a later part of a prompt and a decode step are all a `Batch`.

The new tokens of all sequences are packed one after another, with no padding. Each sequence has a seat, which is its
index in the batch. For each seat, the block table lists the pages of the cache that hold the sequence's tokens. A row
of the cache holds one token.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor

from hw_llm_decode.pages import PAGE_SIZE, pages_for


class Chunk(NamedTuple):
    """The new tokens of one sequence. Adjacent seats with equal `cached` and `new` share a chunk, and so a launch."""

    seats: range
    start: int  # the index of the chunk's first token among the packed tokens
    cached: int  # how many tokens each sequence already has in the cache
    new: int  # how many tokens each sequence adds

    def part_of(self, packed: Tensor) -> Tensor:
        """[all tokens, ...] -> [its sequences, new, ...]"""
        return packed[self.start : self.start + len(self.seats) * self.new].unflatten(0, (-1, self.new))


@dataclass(frozen=True)
class Batch:
    """The tokens of one pass, and where they belong.

    A batch is either a list of chunks or a decode step. A decode step has one token for every seat, and needs no data
    from the host.
    """

    tokens: Tensor  # embedded, [tokens, width]
    positions: Tensor  # each token's position in its sequence, [tokens]
    block_table: Tensor  # [seats, pages]
    chunks: Sequence[Chunk] = ()

    @classmethod
    def of_chunks(cls, tokens: Tensor, new: Mapping[int, int], cached: Mapping[int, int], block_table: Tensor) -> Self:
        """`new` and `cached` count tokens by seat. The order of `new` is the order in which `tokens` are packed."""
        chunks, start = list[Chunk](), 0
        for seat, count in new.items():
            if chunks and (chunks[-1].seats.stop, chunks[-1].cached, chunks[-1].new) == (seat, cached[seat], count):
                chunks[-1] = chunks[-1]._replace(seats=range(chunks[-1].seats.start, seat + 1))
            else:
                chunks.append(Chunk(range(seat, seat + 1), start, cached[seat], count))
            start += count
        positions = [
            torch.arange(chunk.cached, chunk.cached + chunk.new, device=tokens.device).repeat(len(chunk.seats))
            for chunk in chunks
        ]
        return cls(tokens, torch.cat(positions), block_table, chunks)

    @property
    def is_step(self) -> bool:
        return not self.chunks

    @cached_property
    def seats(self) -> Tensor:
        """Each token's seat, [tokens]."""
        seats = torch.arange(len(self.block_table), device=self.tokens.device)
        if self.is_step:
            return seats
        return torch.cat([seats[c.seats.start : c.seats.stop].repeat_interleave(c.new) for c in self.chunks])

    @cached_property
    def rows(self) -> Tensor:
        """Where each token goes in the cache, [tokens]."""
        return self.rows_at(self.positions[:, None])[:, 0]

    def rows_at(self, positions: Tensor) -> Tensor:
        """Convert positions [tokens, n] in each token's sequence to cache rows, counted across all the pages."""
        return self.block_table[self.seats[:, None], positions // PAGE_SIZE] * PAGE_SIZE + positions % PAGE_SIZE

    def history(self, chunk: Chunk, pages: Tensor, new_rows: Tensor) -> Tensor:
        """The rows of a chunk's whole sequences, [sequences, cached + new, ...]. `pages` must hold the new rows too."""
        if not chunk.cached:
            return chunk.part_of(new_rows)
        length = chunk.cached + chunk.new
        own_pages = self.block_table[chunk.seats.start : chunk.seats.stop, : pages_for(length)]
        return pages[own_pages].flatten(1, 2)[:, :length]
