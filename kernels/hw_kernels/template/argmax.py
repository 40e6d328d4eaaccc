"""Argmax: where each row is largest. The lower index wins a tie.

A row of logits is far wider than a block, so one program walks along it. Each lane remembers the best that it has
seen, and the lanes are compared only once, at the end.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check argmax`; --hint and --debug help.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, launcher, tiles


@triton.jit
def argmax_kernel(x_ptr, out_ptr, row_stride, width, BLOCK: tl.constexpr):
    # TODO: one program owns one row, and loops over its blocks. Carry the best values and where they were.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def argmax(x: Tensor) -> Tensor:
    """x [..., width] -> int64 [...]"""
    rows, width = as_rows(x), x.shape[-1]
    out = x.new_empty(x.shape[:-1], dtype=torch.int64)
    argmax_kernel[(len(rows),)](rows, out, rows.stride(0), width, **tiles(x, BLOCK=(width, 4096)))
    return out
