"""What one pass of a decoder reads. A prompt, a later part of a prompt and a decode step are all a `Batch`.

The new tokens of all sequences lie one after another. For each sequence, the block table lists the pages of the cache
that hold its tokens. A row of the cache holds one token.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from hw_llm_decode.graphs import padded_length
from hw_llm_decode.pages import PAGE_SIZE


def integers(values: ArrayLike) -> Tensor:
    """int32, on the CPU. NumPy reads a list several times as fast as PyTorch does."""
    return torch.from_numpy(np.asarray(values, np.int32))


def joined(parts: Sequence[Tensor]) -> Tensor:
    """`torch.cat` would copy even a single part."""
    return parts[0] if len(parts) == 1 else torch.cat(list(parts))


class Chunk(NamedTuple):
    """The new tokens of one sequence."""

    new: int
    length: int  # of the whole sequence, with the new tokens
    pages: Sequence[int]


class Packing(NamedTuple):
    """Chunks of any lengths, described by tensors. So a kernel, or a CUDA graph, needs nothing from the host."""

    starts: Tensor  # where each chunk starts among the tokens, and where the last chunk ends, [sequences + 1]
    lengths: Tensor  # [sequences]
    pages: Tensor  # every page that the sequences use; a shared page is listed once
    table: Tensor  # each sequence's pages, as indices into `pages`, [sequences, columns]

    @classmethod
    def of(cls, chunks: Sequence[Chunk], columns: int = 0, padded: bool = False) -> Self:
        """The tensors are on the CPU. The table has at least this many columns.

        If `padded`, the list of pages is filled up with page 0, so that few CUDA graphs serve all its lengths.
        """
        columns, index = max(columns, *(len(chunk.pages) for chunk in chunks)), dict[int, int]()
        table = np.zeros((len(chunks), columns), np.int32)
        for row, chunk in enumerate(chunks):
            if chunk.pages:  # most of the chunks in a short pass are empty padding
                table[row, : len(chunk.pages)] = [index.setdefault(page, len(index)) for page in chunk.pages]
        starts, lengths = [0, *accumulate(chunk.new for chunk in chunks)], [chunk.length for chunk in chunks]
        spare = padded_length(max(32, len(index))) - len(index) if padded else 0
        return cls(integers(starts), integers(lengths), integers([*index, *[0] * spare]), integers(table))


@dataclass(frozen=True)
class Batch:
    """The tokens of one pass, and where they belong. There are three kinds of batch.

    A decode step has one token for each sequence. Whole prompts have equal lengths and nothing in the cache, so they
    attend only to themselves. Every other batch has a `packing`.
    """

    tokens: Tensor  # embedded, [tokens, width]
    positions: Tensor  # each token's position in its sequence, [tokens]
    block_table: Tensor  # [sequences, pages]
    sequences: Tensor | None = None  # each token's sequence, [tokens]; in a decode step, token i is in sequence i
    packing: Packing | None = None

    @classmethod
    def whole_prompts(cls, tokens: Tensor, block_table: Tensor) -> Self:
        index, length = torch.arange(len(tokens), device=tokens.device), len(tokens) // len(block_table)
        return cls(tokens, index % length, block_table, index // length)

    @classmethod
    def packed(cls, tokens: Tensor, packing: Packing) -> Self:
        index, ends = torch.arange(len(tokens), device=tokens.device), packing.starts[1:].long()
        sequences = torch.searchsorted(ends, index, right=True)
        positions = index + (packing.lengths - ends)[sequences]
        return cls(tokens, positions, packing.pages[packing.table], sequences, packing)

    @property
    def is_step(self) -> bool:
        return self.sequences is None

    @property
    def longest(self) -> int:
        """No sequence is longer than this."""
        if self.is_step or self.packing:
            return self.block_table.shape[1] * PAGE_SIZE
        return len(self.tokens) // len(self.block_table)

    @cached_property
    def rows(self) -> Tensor:
        """Where each token goes in the cache, [tokens]."""
        return self.rows_at(self.positions[:, None])[:, 0]

    def rows_at(self, positions: Tensor) -> Tensor:
        """Convert positions [tokens, n] in each token's sequence to cache rows, counted across all the pages."""
        sequences = torch.arange(len(positions), device=positions.device) if self.sequences is None else self.sequences
        return self.block_table[sequences[:, None], positions // PAGE_SIZE] * PAGE_SIZE + positions % PAGE_SIZE
