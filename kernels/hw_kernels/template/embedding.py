"""Embedding: look up each token's row of a table, and scale it.

This is a gather: the address of one load is the result of another.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check embedding`; --hint and --debug help.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def embedding_kernel(ids_ptr, table_ptr, out_ptr, table_stride, width, scale, BLOCK: tl.constexpr):
    # TODO: program (token, j) copies block j of one token's row. Which row that is must be loaded first.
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
