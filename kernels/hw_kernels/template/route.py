"""Routing: score the experts for a token, and choose the best `top_k`, best first. The lower index wins a tie.

An expert's rank is the number of experts that beat it. There are few experts, so all pairs can be compared at once. No
two experts get the same rank, so the kernel needs no loop and no sort.

The scores are the softmax of the logits, or the sigmoid of each logit. The bias affects which experts are chosen, but
not their weights. With groups, only experts in the best `top_groups` groups can be chosen. A group's score is the score
of its best expert or, with sigmoids, the sum of its two best scores. The weights are optionally normalised to sum to
one, and are then scaled. Shared experts fill the last slots, with weight 1.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check route`. If you are stuck, add --hint or --debug.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher
from scratch_reference.moe import Routing


@triton.jit
def rank_experts(logits, bias_ptr, routed, groups, top_groups, SIGMOID: tl.constexpr, GROUPED: tl.constexpr):
    """logits [BLOCK], −inf past `routed` -> each expert's score, and its rank, counted from 0"""
    # TODO: get plain softmax routing right first, then add the options one by one. `bias_ptr` may be None. `a[None, :]
    # > a[:, None]` compares every pair.
    raise NotImplementedError("TODO: put your code in place of this line")


@triton.jit
def route_kernel(
    logits_ptr, bias_ptr, weights_ptr, experts_ptr,
    row_stride, routed, top_k, shared, groups, top_groups, scale,
    SIGMOID: tl.constexpr, GROUPED: tl.constexpr, NORMALIZE: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    # TODO: one program owns one token, and fills its top_k + shared slots. Pass the token's logits to `rank_experts`. A
    # chosen expert's rank is its slot. Shared expert i has the number routed + i.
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
