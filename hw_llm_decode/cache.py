"""The decoder's KV cache: one row for each layer and token, stored in pages."""

from collections.abc import Mapping
from typing import Protocol

import torch
from torch import Tensor

from hw_kernels.errors import UserError
from hw_llm_decode.weights import Weights

PAGE_SIZE = 64


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE_SIZE)


class Cache(Protocol):
    """The interface that a session needs from a cache."""

    block_table: Tensor

    @property
    def capacity(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    def fit(self, lengths: Mapping[int, int], least: int = 0) -> bool: ...


class PagedCache:
    """Sequences take pages from one pool as they grow, and return the pages when they shrink or end.

    `block_table` lists each seat's pages. Its unused entries point to page 0, which belongs to no sequence. An empty
    seat writes its rows to page 0, and so does the padding of a prompt in a CUDA graph.
    """

    def __init__(self, weights: Weights, layers: int, seats: int, width: int, most_pages: int | None = None) -> None:
        self.pages = torch.zeros(layers, 1, PAGE_SIZE, width, dtype=weights.dtype, device=weights.device)
        self.block_table = torch.zeros(seats, 0, dtype=torch.int32, device=weights.device)
        self.owned: list[list[int]] = [[] for _ in range(seats)]
        self.free: list[int] = []
        self.most_pages = most_pages

    @property
    def capacity(self) -> int:
        """The longest sequence that the block table can describe."""
        return self.block_table.shape[1] * PAGE_SIZE

    @property
    def nbytes(self) -> int:
        return self.pages.nbytes + self.block_table.nbytes

    def fit(self, lengths: Mapping[int, int], least: int = 0) -> bool:
        """Give each seat just the pages for its length, and return whether the pool or the table had to move.

        After a move, a CUDA graph must be recorded again. To make moves rare, the pool and the table both start with
        room for a sequence of `least` tokens.
        """
        wanted = [pages_for(lengths.get(seat, 0)) for seat in range(len(self.owned))]
        columns = max(*wanted, pages_for(least), 1)
        pool_moves, table_moves = sum(wanted) >= self.pages.shape[1], columns > self.block_table.shape[1]
        if not table_moves and wanted == [len(own) for own in self.owned]:
            return False
        if pool_moves:
            self._enlarge_pool(sum(wanted), pages_for(least))
        if table_moves:  # grow to a power of two, so that the total cost of moves is proportional to the final length
            self.block_table = self.block_table.new_empty(len(self.owned), 1 << (columns - 1).bit_length())
        for own, count in zip(self.owned, wanted, strict=True):
            self.free += own[count:]
            del own[count:]
        for own, count in zip(self.owned, wanted, strict=True):
            own += [self.free.pop() for _ in range(count - len(own))]
        width = self.block_table.shape[1]
        write_from_host(self.block_table, [own + [0] * (width - len(own)) for own in self.owned])
        return pool_moves or table_moves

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
        old, self.pages = self.pages, self.pages.new_empty(layers, size, *page)
        self.pages[:, :held] = old
        self.free += reversed(range(held, size))


def write_from_host(tensor: Tensor, values: list[list[int]]) -> None:
    """Copy values from the host into `tensor`.

    The copy is in place, because a CUDA graph holds the tensor's address. It comes from pinned memory, so that the host
    does not wait.
    """
    tensor.copy_(torch.tensor(values, dtype=tensor.dtype, pin_memory=tensor.is_cuda), non_blocking=True)
