"""The decoder's KV cache: one row for each layer and token, stored in pages."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from hw_kernels.errors import UserError
from hw_llm_decode.graphs import power_of_two
from hw_llm_decode.pages import PAGE_SIZE, PagePool, pages_for
from hw_llm_decode.transfers import send
from hw_llm_decode.weights import Weights


class Cache(Protocol):
    """The interface that a session needs from a cache."""

    owned: list[list[int]]  # each seat's pages

    @property
    def block_table(self) -> Tensor: ...  # the same pages, on the device
    @property
    def capacity(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    def fit(self, lengths: Mapping[int, int], least: int = 0) -> bool: ...
    def send_table(self) -> None: ...


class PagedCache:
    """Sequences take pages from one pool as they grow, and return the pages when they shrink or end.

    `block_table` lists each seat's pages. Its unused entries point to page 0, which belongs to no sequence. An empty
    seat writes its rows to page 0, and so does the padding of a prompt in a CUDA graph.
    """

    def __init__(self, weights: Weights, layers: int, seats: int, width: int, most_pages: int | None = None) -> None:
        self.pages = torch.zeros(layers, 1, PAGE_SIZE, width, dtype=weights.dtype, device=weights.device)
        self.owned: list[list[int]] = [[] for _ in range(seats)]
        self.pool, self.most_pages, self.least_pages = PagePool(), most_pages, 0
        self._table = torch.zeros(seats, 0, dtype=torch.int32, device=weights.device)
        self._host_table = np.zeros((seats, 0), np.int32)
        self._changed = set[int]()  # the seats whose rows of the table are out of date

    @property
    def block_table(self) -> Tensor:
        """A replay of a CUDA graph does not run this code, so call `send_table` before a replay."""
        self.send_table()
        return self._table

    @property
    def capacity(self) -> int:
        """The longest sequence that the block table can describe."""
        return self._table.shape[1] * PAGE_SIZE

    @property
    def nbytes(self) -> int:
        return self.pages.nbytes + self._table.nbytes

    def fit(self, lengths: Mapping[int, int], least: int = 0) -> bool:
        """Give each seat just the pages for its length, and return whether the pool or the table had to move.

        After a move, a CUDA graph must be recorded again. To make moves rare, the pool and the table both start with
        room for a sequence of `least` tokens.
        """
        holders = compress(range(len(self.owned)), self.owned)
        wanted = dict.fromkeys(holders, 0) | {seat: pages_for(length) for seat, length in lengths.items()}
        unfit = sorted(seat for seat, pages in wanted.items() if len(self.owned[seat]) != pages)
        for seat in unfit:
            self.trim(seat, lengths.get(seat, 0))
        needed = len(self.pool.users) + sum(wanted[seat] - len(self.owned[seat]) for seat in unfit)
        columns = max(*wanted.values(), pages_for(least), 1)
        pool_moves, table_moves = needed >= self.pages.shape[1], columns * PAGE_SIZE > self.capacity
        if pool_moves:
            self._enlarge_pool(needed, max(pages_for(least), self.least_pages))
        if table_moves:
            self._widen_table(columns)
        for seat in unfit:
            self.owned[seat] += [self.pool.take() for _ in range(wanted[seat] - len(self.owned[seat]))]
        self._changed.update(unfit)
        return pool_moves or table_moves

    def send_table(self) -> None:
        """Bring the device's table up to date. A pass of chunks has a table of its own, and so saves this copy."""
        if self._changed:
            for seat in self._changed:
                self._host_table[seat] = self.owned[seat] + [0] * (self._table.shape[1] - len(self.owned[seat]))
            seats = slice(min(self._changed), max(self._changed) + 1)
            send(torch.from_numpy(self._host_table[seats]), self._table[seats])
            self._changed.clear()

    def trim(self, seat: int, length: int) -> None:
        """Take back the pages that a seat does not need for this many tokens."""
        if surplus := self.owned[seat][pages_for(length) :]:
            self.pool.give_back(surplus)
            del self.owned[seat][pages_for(length) :]
            self._changed.add(seat)

    def share(self, seat: int, pages: Sequence[int]) -> None:
        """Start an empty seat with full pages that another sequence has written."""
        self.owned[seat] = [self.pool.share(page) for page in pages]
        self._changed.add(seat)

    def _widen_table(self, columns: int) -> None:
        """Grow to a power of two, so that the total cost of moves is proportional to the final length."""
        self._host_table = np.zeros((len(self.owned), power_of_two(columns)), np.int32)
        self._table = self._table.new_empty(self._host_table.shape)
        self._changed.update(range(len(self.owned)))

    def _enlarge_pool(self, needed: int, least: int) -> None:
        """Allocate a quarter more pages than are needed, so that the cost of copying the pool is small per page."""
        if self.most_pages is not None and needed > self.most_pages:
            raise UserError(
                f"the cache has run out of pages: these sequences need {needed}, of {PAGE_SIZE} tokens each, and "
                f"--cache-pages allows {self.most_pages}; allow more, or use fewer or shorter prompts"
            )
        size = max(needed + needed // 4, least)
        size = 1 + min(size, self.most_pages or size)
        layers, held, *page = self.pages.shape
        old, self.pages = self.pages, self.pages.new_zeros(layers, size, *page)
        self.pages[:, :held] = old
        self.pool.empty += reversed(range(held, size))
