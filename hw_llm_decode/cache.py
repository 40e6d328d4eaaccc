"""What a decoder remembers: one row for each layer, sequence and token."""

import torch
from torch import Tensor

from hw_llm_decode.weights import Weights

PAGE_SIZE = 64


class Cache:
    def __init__(self, weights: Weights, layers: int, batch: int, width: int) -> None:
        self.rows = torch.empty(layers, batch, 0, width, dtype=weights.dtype, device=weights.device)

    @property
    def capacity(self) -> int:
        return self.rows.shape[2]

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in vars(self).values())

    def grow(self, tokens: int) -> None:
        """Make room for this many tokens in each sequence, keeping those that are there."""
        layers, batch, held, width = self.rows.shape
        pages = -(-tokens // PAGE_SIZE)
        old, self.rows = self.rows, self.rows.new_empty(layers, batch, pages * PAGE_SIZE, width)
        self.rows[:, :, :held] = old
        self.block_table = torch.arange(batch * pages, dtype=torch.int32, device=old.device).view(batch, pages)

    def keys_and_values(self, layer: int, kv_heads: int) -> tuple[Tensor, ...]:
        """A layer's rows as two tensors [batch, capacity, kv_heads, head_width]."""
        return self.rows[layer].unflatten(2, (2, kv_heads, -1)).unbind(2)

    def pages(self, layer: int) -> Tensor:
        """A layer's rows as [pages, PAGE_SIZE, width], to be read through `block_table`."""
        return self.rows[layer].flatten(0, 1).unflatten(0, (-1, PAGE_SIZE))
