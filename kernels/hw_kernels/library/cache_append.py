"""An indexed write. Without a block table, it is a single launch."""

from torch import Tensor


def cache_append(cache: Tensor, rows: Tensor, positions: Tensor, block_table: Tensor | None = None) -> None:
    positions, page_size = positions.long(), cache.shape[1]
    if block_table is None:
        cache.scatter_(1, positions[..., None].expand_as(rows), rows)
    else:
        cache[block_table.gather(1, positions // page_size), positions % page_size] = rows
