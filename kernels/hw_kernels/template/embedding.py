"""Embedding: look up each token's row of a table, and scale it.

This is a gather: the result of one load gives the address of the next load.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check embedding`. If you are stuck, add --hint or --debug.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def embedding_kernel(ids_ptr, table_ptr, out_ptr, table_stride, width, scale, BLOCK: tl.constexpr):
    # TODO: program (token, j) copies block j of one token's row. First load the token's id, which is the row number.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def embedding(ids: Tensor, table: Tensor, scale: float = 1.0) -> Tensor:
    """ids [...], table [vocabulary, width] -> [..., width]"""
    width = table.shape[1]
    out = table.new_empty(*ids.shape, width)
    grid = lambda meta: (ids.numel(), triton.cdiv(width, meta["BLOCK"]))
    block = tiles(table, BLOCK=(width, 1024))
    embedding_kernel[grid](ids.contiguous(), table, out, table.stride(0), width, scale, **block)
    return out
