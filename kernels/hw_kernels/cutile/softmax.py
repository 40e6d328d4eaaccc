"""Softmax: turn each row of scores into weights that sum to one.

    y = exp(x − max x) / Σ exp(x − max x)

A row is one tile, whose width is a power of two. The load's padding mode does the job of Triton's mask and `other`.
"""

import math

import cuda.tile as ct
from torch import Tensor

from hw_kernels.cutile.runtime import MINUS_INFINITY, TileKernel
from hw_kernels.launch import as_rows, block_for, launcher


@TileKernel
def softmax_kernel(x, out, BLOCK: ct.Constant[int]):
    # SOLUTION: one program owns one row. Choose the padding that adds nothing to the sum, and work in fp32.
    row = ct.bid(0)
    scores = ct.load(x, (row, 0), (1, BLOCK), padding_mode=MINUS_INFINITY, allow_tma=False).astype(ct.float32)
    top = ct.max(scores)
    weights = ct.exp(scores - ct.where(top == -math.inf, 0.0, top))  # −inf minus −inf would be NaN
    total = ct.sum(weights)
    share = 1 / ct.where(total == 0, 1.0, total)  # an exact division is many instructions, so divide only once
    ct.store(out, (row, 0), (weights * share).astype(out.dtype), allow_tma=False)
    # END SOLUTION


@launcher
def softmax(x: Tensor) -> Tensor:
    """x [..., width] -> [..., width]"""
    rows, out = as_rows(x), x.new_empty(x.shape)
    softmax_kernel[(len(rows),)](rows, as_rows(out), BLOCK=block_for(x.shape[-1]))
    return out
