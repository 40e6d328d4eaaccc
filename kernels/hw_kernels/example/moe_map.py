"""Sort the slots by expert: give each slot a row, so that expert 0's rows come first, then expert 1's, with no gaps.

This is a counting sort. An expert's rows start after the rows of all lower-numbered experts, and a running sum numbers
the expert's slots from there. Any order within an expert is correct. A slot whose expert is −1 is dropped, and gets the
position −1.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit(do_not_specialize=["total"])
def moe_map_kernel(experts_ptr, positions_ptr, starts_ptr, counts_ptr, total, BLOCK: tl.constexpr):
    # SOLUTION: one program owns one expert, and may read all `total` slots more than once. `tl.cumsum` numbers the
    # slots of a block. Exactly one program should write each position, including the positions of dropped slots.
    expert = tl.program_id(0)
    start = 0
    for first in range(0, total, BLOCK):
        slot = first + tl.arange(0, BLOCK)
        choice = tl.load(experts_ptr + slot, mask=slot < total, other=-1)
        start += tl.sum(((choice >= 0) & (choice < expert)).to(tl.int32))

    count = 0
    for first in range(0, total, BLOCK):
        slot = first + tl.arange(0, BLOCK)
        choice = tl.load(experts_ptr + slot, mask=slot < total, other=-1)
        mine = (choice == expert).to(tl.int32)
        tl.store(positions_ptr + slot, start + count + tl.cumsum(mine) - 1, mask=choice == expert)
        tl.store(positions_ptr + slot, -1, mask=(slot < total) & (choice < 0) & (expert == 0))
        count += tl.sum(mine)

    tl.store(starts_ptr + expert, start)
    tl.store(counts_ptr + expert, count)
    # END SOLUTION


@launcher
def moe_map(experts: Tensor, num_experts: int) -> tuple[Tensor, Tensor, Tensor]:
    """experts [tokens, slots] -> positions [tokens, slots], starts [num_experts], counts [num_experts], all int32"""
    positions = experts.new_empty(experts.shape, dtype=torch.int32)
    starts, counts = positions.new_empty(num_experts), positions.new_empty(num_experts)
    total = experts.numel()
    block = tiles(experts, BLOCK=(total, 2048))
    moe_map_kernel[(num_experts,)](experts.contiguous(), positions, starts, counts, total, **block)
    return positions, starts, counts
