"""Softmax: turn each row of scores into weights that sum to one.

    y = exp(x − max x) / Σ exp(x − max x)

A row is one tile, whose width is a power of two. The load's padding mode does the job of Triton's mask and `other`.

Check your work with `hw check softmax --kernels FOLDER`.
"""

import math

import cuda.tile as ct
from torch import Tensor

from hw_kernels.cutile.runtime import MINUS_INFINITY, TileKernel
from hw_kernels.launch import as_rows, block_for, launcher


@TileKernel
def softmax_kernel(x, out, BLOCK: ct.Constant[int]):
    # TODO: one program owns one row. Choose the padding that adds nothing to the sum, and work in fp32.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def softmax(x: Tensor) -> Tensor:
    """x [..., width] -> [..., width]"""
    rows, out = as_rows(x), x.new_empty(x.shape)
    softmax_kernel[(len(rows),)](rows, as_rows(out), BLOCK=block_for(x.shape[-1]))
    return out
