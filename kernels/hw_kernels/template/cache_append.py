"""Store the rows of new tokens in a paged cache.

Token t of sequence b is stored in page block_table[b, t // page_size], at row t % page_size. If there is no table, one
page is long enough for a whole sequence. This op is a scatter, and it is the only op that writes into an argument.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check cache_append`. If you are stuck, add --hint or --debug.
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
    # TODO: program (token, sequence) copies one row. If `table_ptr` is None, sequence b uses page b.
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
