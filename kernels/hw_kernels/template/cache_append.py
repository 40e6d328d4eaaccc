"""Store new tokens' rows in a paged cache.

Token t of sequence b lives in page block_table[b, t // page_size], at row t % page_size. Without a table, a
page is long enough for a whole sequence. This is a scatter, and the one op that writes into a tensor that it is given.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check cache_append`; --hint and --debug help.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher


@triton.jit(do_not_specialize=["positions_stride"])
def cache_append_kernel(
    cache_ptr, rows_ptr, positions_ptr, table_ptr,
    cache_strides, rows_strides, positions_stride, table_stride, page_size, width,
    BLOCK: tl.constexpr,
):  # fmt: skip
    # TODO: program (token, sequence) moves one row. If `table_ptr` is None, sequence b has page b to itself.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def cache_append(cache: Tensor, rows: Tensor, positions: Tensor, block_table: Tensor | None = None) -> None:
    """cache [pages, page_size, width], rows [batch, tokens, width], positions [batch, tokens], table [batch, any]"""
    batch, tokens, width = rows.shape
    table_stride = 0 if block_table is None else block_table.stride(0)
    cache_append_kernel[(tokens, batch)](
        cache, rows, positions, block_table,
        cache.stride(), rows.stride(), positions.stride(0), table_stride, cache.shape[1], width,
        BLOCK=block_for(width), num_warps=2,  # rows are short, and more small programs fit on a processor
    )  # fmt: skip
