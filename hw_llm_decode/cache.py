"""What a decoder remembers: one row for each layer, sequence and token."""

from collections.abc import Mapping

import torch
from torch import Tensor

from hw_kernels.errors import UserError
from hw_llm_decode.weights import Weights

PAGE_SIZE = 64


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE_SIZE)


class Cache:
    """Every sequence has as much room as the longest."""

    def __init__(self, weights: Weights, layers: int, batch: int, width: int) -> None:
        self.rows = torch.empty(layers, batch, 0, width, dtype=weights.dtype, device=weights.device)

    @property
    def capacity(self) -> int:
        return self.rows.shape[2]

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in vars(self).values())

    def grow(self, tokens: int) -> None:
        """Let a sequence be this long, keeping the tokens that are there."""
        layers, batch, held, width = self.rows.shape
        old, self.rows = self.rows, self.rows.new_empty(layers, batch, pages_for(tokens) * PAGE_SIZE, width)
        self.rows[:, :, :held] = old

    def allot(self, lengths: Mapping[int, int], roomy: bool = False) -> bool:
        """Rows are not handed out here, so none ever moves."""
        return False

    def keys_and_values(self, layer: int, kv_heads: int) -> tuple[Tensor, ...]:
        """A layer's rows as two tensors [batch, capacity, kv_heads, head_width]."""
        return self.rows[layer].unflatten(2, (2, kv_heads, -1)).unbind(2)


class PagedCache:
    """Sequences draw pages from one pool as they grow, and give them back when they end.

    `block_table` says which pages are whose. Its other entries name page 0, which is nobody's: there go the rows of a
    short prompt's padding, and of a sequence that has ended while the batch goes on.
    """

    def __init__(self, weights: Weights, layers: int, batch: int, width: int, most_pages: int | None = None) -> None:
        self.pages = torch.zeros(layers, 1, PAGE_SIZE, width, dtype=weights.dtype, device=weights.device)
        self.block_table = torch.zeros(batch, 0, dtype=torch.int32, device=weights.device)
        self.owned: list[list[int]] = [[] for _ in range(batch)]
        self.free: list[int] = []
        self.most_pages = most_pages

    @property
    def capacity(self) -> int:
        return self.block_table.shape[1] * PAGE_SIZE

    @property
    def nbytes(self) -> int:
        return self.pages.nbytes + self.block_table.nbytes

    def grow(self, tokens: int) -> None:
        """Let a sequence be this long. Only the table grows."""
        self.block_table = self.block_table.new_empty(len(self.owned), pages_for(tokens))
        self._write_table()

    def allot(self, lengths: Mapping[int, int], roomy: bool = False) -> bool:
        """Give each sequence just the pages for its length; one that is not listed needs none.

        Returns whether the pool had to move. A roomy one is made to hold at least one sequence of full capacity.
        """
        wanted = [pages_for(lengths.get(sequence, 0)) for sequence in range(len(self.owned))]
        if wanted == [len(own) for own in self.owned]:
            return False
        if moved := sum(wanted) >= self.pages.shape[1]:
            self._enlarge(sum(wanted), pages_for(self.capacity) * roomy)
        for own, count in zip(self.owned, wanted, strict=True):
            self.free += own[count:]
            del own[count:]
        for own, count in zip(self.owned, wanted, strict=True):
            own += [self.free.pop() for _ in range(count - len(own))]
        self._write_table()
        return moved

    def _enlarge(self, needed: int, least: int) -> None:
        """By a quarter more than is needed, so that copying the pool costs little for each page."""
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

    def _write_table(self) -> None:
        """In place, since a CUDA graph holds its address."""
        width = self.block_table.shape[1]
        rows = [own + [0] * (width - len(own)) for own in self.owned]
        table = torch.tensor(rows, dtype=torch.int32, pin_memory=self.block_table.is_cuda)  # so that nothing waits
        self.block_table.copy_(table, non_blocking=True)


AnyCache = Cache | PagedCache
