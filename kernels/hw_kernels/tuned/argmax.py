"""Argmax in two rounds. First each program finds the maximum of one block. Then one program compares those maxima.

One program alone would read a row of logits at a hundredth of the card's bandwidth.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, block_for, launcher, tiles
from hw_kernels.tuned.common.overlap import overlap, wait_for_inputs


@triton.jit
def best_kernel(x_ptr, at_ptr, best_ptr, best_at_ptr, row_stride, width, BLOCK: tl.constexpr, OVERLAP: tl.constexpr):
    """Store each block's largest value and its index. The index is a column or, in round two, an entry of `at`."""
    row, block = tl.program_id(0).to(tl.int64), tl.program_id(1)
    columns = block * BLOCK + tl.arange(0, BLOCK)
    offsets, inside = row * row_stride + columns, columns < width
    wait_for_inputs(OVERLAP)
    x = tl.load(x_ptr + offsets, mask=inside, other=float("-inf")).to(tl.float32)
    x = tl.where(x == x, x, float("-inf"))  # NaN equals nothing, so no index would match a NaN maximum
    at = columns if at_ptr is None else tl.load(at_ptr + offsets, mask=inside, other=0)
    best = tl.max(x)
    tl.store(best_ptr + row * tl.num_programs(1) + block, best)
    tl.store(best_at_ptr + row * tl.num_programs(1) + block, tl.min(tl.where(inside & (x == best), at, 2**31 - 1)))


def best_of_blocks(x: Tensor, at: Tensor | None, block: int) -> tuple[Tensor, Tensor]:
    grid = (len(x), triton.cdiv(x.shape[1], block))
    best, best_at = x.new_empty(grid, dtype=torch.float32), x.new_empty(grid, dtype=torch.int64)
    best_kernel[grid](x, at, best, best_at, x.stride(0), x.shape[1], BLOCK=block, **overlap(x))
    return best, best_at


@launcher
def argmax(x: Tensor) -> Tensor:
    """x [..., width] -> int64 [...]"""
    best, at = best_of_blocks(as_rows(x), at=None, block=tiles(x, BLOCK=(x.shape[-1], 2048))["BLOCK"])
    _, at = best_of_blocks(best, at, block_for(best.shape[1]))
    return at.view(x.shape[:-1])
