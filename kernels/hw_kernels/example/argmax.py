"""Argmax: find the index of the largest value in each row. If values are equal, choose the lower index.

A row of logits is far wider than a block, so one program loops over the row. Each lane keeps the largest value that it
has seen. The lanes are compared only once, at the end.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, launcher, tiles


@triton.jit
def argmax_kernel(x_ptr, out_ptr, row_stride, width, BLOCK: tl.constexpr):
    # SOLUTION: one program owns one row, and loops over its blocks. Keep the largest values and their indices.
    row = tl.program_id(0).to(tl.int64)
    best = tl.full([BLOCK], float("-inf"), tl.float32)
    best_at = tl.zeros([BLOCK], tl.int32)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + row * row_stride + columns, mask=columns < width, other=float("-inf")).to(tl.float32)
        better = x > best
        best = tl.where(better, x, best)
        best_at = tl.where(better, columns, best_at)
    tl.store(out_ptr + row, tl.min(tl.where(best == tl.max(best), best_at, width)))
    # END SOLUTION


@launcher
def argmax(x: Tensor) -> Tensor:
    """x [..., width] -> int64 [...]"""
    rows, width = as_rows(x), x.shape[-1]
    out = x.new_empty(x.shape[:-1], dtype=torch.int64)
    argmax_kernel[(len(rows),)](rows, out, rows.stride(0), width, **tiles(x, BLOCK=(width, 4096)))
    return out
