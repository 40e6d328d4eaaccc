"""Routing: score a token's experts, and choose its best `top_k`, best first. The lower index wins a tie.

An expert's place in the order is the number of experts that beat it, and with so few experts every pair can be
compared at once. No two get the same place, so there is no loop and no sort.

Scores are a softmax of the logits, or their sigmoids. The bias sways the choice, but not the weights. With groups,
only the best `top_groups` are open; a group is as good as its best expert or, with sigmoids, its best two together.
The weights may be made to sum to one, and are then scaled. Shared experts fill the last slots, with weight 1.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check route`; --hint and --debug help.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher
from scratch_reference.moe import Routing


@triton.jit
def rank_experts(logits, bias_ptr, routed, groups, top_groups, SIGMOID: tl.constexpr, GROUPED: tl.constexpr):
    """logits [BLOCK], −inf past `routed` -> each expert's score, and its place in the order, counted from 0"""
    # TODO: get plain softmax routing right first, then add the options one by one. `bias_ptr` may be None. `a[None, :]
    # > a[:, None]` compares every pair.
    raise NotImplementedError("TODO: put your code in place of this line")


@triton.jit
def route_kernel(
    logits_ptr, bias_ptr, weights_ptr, experts_ptr,
    row_stride, routed, top_k, shared, groups, top_groups, scale,
    SIGMOID: tl.constexpr, GROUPED: tl.constexpr, NORMALIZE: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    # TODO: one program owns one token, and fills its top_k + shared slots. Hand its logits to `rank_experts`; a chosen
    # expert's place is its slot. Shared expert i has the number routed + i.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def route(logits: Tensor, bias: Tensor | None, routing: Routing) -> tuple[Tensor, Tensor]:
    """logits fp32 [tokens, routed], bias [routed] -> weights fp32 and experts int32, both [tokens, top_k + shared]"""
    tokens, routed = logits.shape
    weights = logits.new_empty(tokens, routing.top_k + routing.shared)
    experts = torch.empty_like(weights, dtype=torch.int32)
    route_kernel[(tokens,)](
        logits, bias, weights, experts,
        logits.stride(0), routed, routing.top_k, routing.shared, routing.groups, routing.top_groups, routing.scale,
        SIGMOID=routing.sigmoid, GROUPED=routing.groups > 1, NORMALIZE=routing.normalize,
        BLOCK=block_for(max(routed, routing.shared)), num_warps=4 if routed <= 64 else 16,
    )  # fmt: skip
    return weights, experts
