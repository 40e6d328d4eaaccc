"""Embedding: look up each token's row of a table, and scale it.

This is a gather: the result of one load gives the address of the next load.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def embedding_kernel(ids_ptr, table_ptr, out_ptr, table_stride, width, scale, BLOCK: tl.constexpr):
    # SOLUTION: program (token, j) copies block j of one token's row. First load the token's id, which is the row
    # number.
    token = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = columns < width
    row = tl.load(ids_ptr + token).to(tl.int64)
    vector = tl.load(table_ptr + row * table_stride + columns, mask=inside, other=0.0).to(tl.float32)
    tl.store(out_ptr + token * width + columns, vector * scale, mask=inside)
    # END SOLUTION


@launcher
def embedding(ids: Tensor, table: Tensor, scale: float = 1.0) -> Tensor:
    """ids [...], table [vocabulary, width] -> [..., width]"""
    width = table.shape[1]
    out = table.new_empty(*ids.shape, width)
    grid = lambda meta: (ids.numel(), triton.cdiv(width, meta["BLOCK"]))
    block = tiles(table, BLOCK=(width, 1024))
    embedding_kernel[grid](ids.contiguous(), table, out, table.stride(0), width, scale, **block)
    return out
