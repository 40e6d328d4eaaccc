"""Sort the slots by expert: give each a row, so that expert 0's rows come first, then expert 1's, with no gaps.

This is a counting sort. An expert's rows start after those of all lower experts, and a running sum numbers its own
slots from there. Any order within an expert is right. A slot whose expert is −1 is dropped: its position is −1.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check moe_map`; --hint and --debug help.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit(do_not_specialize=["total"])
def moe_map_kernel(experts_ptr, positions_ptr, starts_ptr, counts_ptr, total, BLOCK: tl.constexpr):
    # TODO: one program owns one expert, and may read all `total` slots more than once. `tl.cumsum` numbers the slots of
    # a block. Exactly one program should write each position, the dropped ones too.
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
