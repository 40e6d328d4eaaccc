"""Sort the slots by expert: give each slot a row, so that expert 0's rows come first, then expert 1's, with no gaps.

This is a counting sort. An expert's rows start after the rows of all lower-numbered experts, and a running sum numbers
the expert's slots from there. Any order within an expert is correct. A slot whose expert is −1 is dropped, and gets the
position −1.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check moe_map`. If you are stuck, add --hint or --debug.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit(do_not_specialize=["total"])
def moe_map_kernel(experts_ptr, positions_ptr, starts_ptr, counts_ptr, total, BLOCK: tl.constexpr):
    # TODO: one program owns one expert, and may read all `total` slots more than once. `tl.cumsum` numbers the slots of
    # a block. Exactly one program should write each position, including the positions of dropped slots.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def moe_map(experts: Tensor, num_experts: int) -> tuple[Tensor, Tensor, Tensor]:
    """experts [tokens, slots] -> positions [tokens, slots], starts [num_experts], counts [num_experts], all int32"""
    positions = experts.new_empty(experts.shape, dtype=torch.int32)
    starts, counts = positions.new_empty(num_experts), positions.new_empty(num_experts)
    total = experts.numel()
    block = tiles(experts, BLOCK=(total, 2048))
    moe_map_kernel[(num_experts,)](experts.contiguous(), positions, starts, counts, total, **block)
    return positions, starts, counts
