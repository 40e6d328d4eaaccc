"""Group count: how many slots name each expert. A negative number names none.

This is a histogram. Each program counts one block of the slots, and adds its counts to the totals. Many programs add
to the same total, so the additions must be atomic. They queue for their address, which is why a program counts first,
and adds once for each expert, not once for each slot. Integers sum alike in any order, so the result never varies.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check group_count`; --hint and --debug help.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher, tiles


@triton.jit(do_not_specialize=["total"])
def group_count_kernel(experts_ptr, counts_ptr, total, num_experts, BLOCK: tl.constexpr, EXPERTS: tl.constexpr):
    # TODO: one program owns BLOCK of the `total` slots. EXPERTS is `num_experts`, rounded up to a power of two. The
    # counts start at zero, and other programs are adding to them too.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def group_count(experts: Tensor, num_experts: int) -> Tensor:
    """int32 or int64 experts [tokens, slots] -> int32 [num_experts]"""
    total = experts.numel()
    counts = experts.new_zeros(num_experts, dtype=torch.int32)
    grid = lambda meta: (triton.cdiv(total, meta["BLOCK"]),)
    block = tiles(experts, BLOCK=(total, 128))
    group_count_kernel[grid](experts.contiguous(), counts, total, num_experts, EXPERTS=block_for(num_experts), **block)
    return counts
