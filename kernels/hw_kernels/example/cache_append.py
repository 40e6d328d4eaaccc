"""Store the rows of new tokens in a paged cache.

Token t of sequence b is stored in page block_table[b, t // page_size], at row t % page_size. If there is no table, one
page is long enough for a whole sequence. This op is a scatter, and it is the only op that writes into an argument.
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
    # SOLUTION: program (token, sequence) copies one row. If `table_ptr` is None, sequence b uses page b.
    token, sequence = tl.program_id(0).to(tl.int64), tl.program_id(1).to(tl.int64)
    position = tl.load(positions_ptr + sequence * positions_stride + token).to(tl.int64)
    if table_ptr is None:
        page = sequence
    else:
        page = tl.load(table_ptr + sequence * table_stride + position // page_size).to(tl.int64)

    columns = tl.arange(0, BLOCK)
    inside = columns < width
    row = tl.load(rows_ptr + sequence * rows_strides[0] + token * rows_strides[1] + columns, mask=inside, other=0.0)
    tl.store(cache_ptr + page * cache_strides[0] + position % page_size * cache_strides[1] + columns, row, mask=inside)
    # END SOLUTION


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
